/* Counts a real-time signal, whose copies queue up and so cannot hide each other. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static volatile sig_atomic_t count;

static void note(int signal)
{
	(void)signal;
	count++;
}

int main(void)
{
	signal(SIGRTMIN, note);
	puts("ready");
	fflush(stdout);
	while (!count)
		usleep(10000);
	for (int i = 0; i < 30; i++)
		usleep(10000);
	printf("%d\n", count);
	return 0;
}
