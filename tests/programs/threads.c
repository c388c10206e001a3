/* Many threads, a cancelled one, a change of ID across threads, and forks from threads. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void *work(void *unused)
{
	void *volatile blocks[64];
	pid_t child;
	int status;

	/* Freeing this much in a thread makes glibc read a file under /proc. */
	for (int i = 0; i < 64; i++)
		blocks[i] = malloc(65536);
	for (int i = 63; i >= 0; i--)
		free(blocks[i]);
	if (!(child = fork()))
		_exit(getppid() == 0);
	return waitpid(child, &status, 0) == child && !status ? unused : (void *)1;
}

static void clean_up(void *unused)
{
	(void)unused;
	getpgrp();
}

static void *rest(void *unused)
{
	pthread_cleanup_push(clean_up, NULL);
	while (pause())
		;
	pthread_cleanup_pop(0);
	return unused;
}

int main(void)
{
	pthread_t threads[20], idle;
	void *outcome;

	pthread_create(&idle, NULL, rest, NULL);
	for (int round = 0; round < 10; round++) {
		for (int i = 0; i < 20; i++)
			if (pthread_create(&threads[i], NULL, work, NULL))
				return 1;
		for (int i = 0; i < 20; i++)
			if (pthread_join(threads[i], &outcome) || outcome)
				return 2;
	}
	if (setgid(getgid()))
		return 3;
	return pthread_cancel(idle) || pthread_join(idle, &outcome) || outcome != PTHREAD_CANCELED;
}
