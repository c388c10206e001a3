// SPDX-License-Identifier: GPL-2.0-only
/*
 * path_race TRIES: opens the file "a" or "b" that many times, while a thread keeps changing which.
 * Each file holds its own name. Prints how often it read each, and how often it was refused.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static volatile char path[] = "a";

static void *rewrite(void *unused)
{
	for (;;)
		path[0] ^= 'a' ^ 'b';
	return unused;
}

int main(int argc, char **argv)
{
	int opened[2] = {}, refused = 0;
	pthread_t thread;

	if (argc != 2 || pthread_create(&thread, NULL, rewrite, NULL))
		errx(2, "usage: path_race TRIES");
	for (int left = atoi(argv[1]); left > 0; left--) {
		int fd = open((const char *)path, O_RDONLY);
		char name;

		if (fd < 0 && errno == EPERM)
			refused++;
		else if (fd < 0 || read(fd, &name, 1) != 1 || close(fd))
			err(1, "cannot read");
		else
			opened[name == 'b']++;
	}
	printf("%d %d %d\n", opened[0], opened[1], refused);
}
