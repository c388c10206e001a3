/* Prints the nanoseconds that three everyday operations take in a process that has no policy. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "timing.h"

#define BATCH 2000

static int ends[2];

static void ask_for_parent(void)
{
	getppid();
}

static void pass_through_pipe(void)
{
	char block[512] = "";

	if (write(ends[1], block, sizeof(block)) < 0 || read(ends[0], block, sizeof(block)) < 0)
		exit(1);
}

static void make_eventfd(void)
{
	if (close(eventfd(0, 0)))
		exit(1);
}

int main(void)
{
	if (pipe(ends))
		return 1;
	printf("getppid %.2f\n", nanoseconds_each(ask_for_parent, BATCH));
	printf("pipe %.2f\n", nanoseconds_each(pass_through_pipe, BATCH));
	printf("eventfd %.2f\n", nanoseconds_each(make_eventfd, BATCH));
	return 0;
}
