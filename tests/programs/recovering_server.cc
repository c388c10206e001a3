// After start-up, calls that only a longjmp, a catch, an early thread and handlers make.
#include <csetjmp>
#include <csignal>
#include <cstdlib>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/stat.h>
#include <sys/times.h>
#include <unistd.h>

static jmp_buf recovery;
static sem_t wake;

static void *helper(void *unused)
{
	while (sem_wait(&wake)) {
	}
	getpgid(0);
	return unused;
}

[[noreturn]] __attribute__((noipa)) static void serve(int requests, pthread_t thread)
{
	for (char request = 0;; request = 0) {
		pollfd waiting = { requests, POLLIN, 0 };

		if (poll(&waiting, 1, -1) > 0 && read(requests, &request, 1) != 1)
			exit(1);
		if (request == 'j')
			longjmp(recovery, 1);
		if (request == 't')
			throw 1;
		if (request == 's')
			raise(SIGUSR1);
		if (request == 'q')
			exit(sem_post(&wake) || pthread_join(thread, nullptr));
	}
}

int main()
{
	static int requests = open("requests", O_RDWR);
	static pthread_t thread;

	sem_init(&wake, 0, 0);
	pthread_create(&thread, nullptr, helper, nullptr);
	atexit([] { umask(0); });
	signal(SIGUSR1, [](int) { getpgrp(); });
	getsid(0);
	if (setjmp(recovery))
		times(nullptr);
	for (;;) {
		try {
			serve(requests, thread);
		} catch (int) {
			mkdir("made-in-catch", 0755);
		}
	}
}
