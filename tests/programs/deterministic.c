/* Forks, starts a thread, takes a signal, loads a library and execs, the same way in every run. */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static void on_signal(int number)
{
	umask(number);
}

static volatile int is_spinning;

static void *exec_from_a_thread(void *unused)
{
	while (!is_spinning)
		;
	execl("/bin/true", "true", NULL);
	return unused;
}

/* With arguments, it first makes that many calls, and then that many children. */
int main(int argc, char **argv)
{
	pthread_t thread;

	for (long calls = argc > 1 ? atol(argv[1]) : 0; calls > 0; calls--)
		syscall(SYS_getppid, calls);
	for (long children = argc > 2 ? atol(argv[2]) : 1; children > 0; children--) {
		if (!fork())
			_exit(getpgid(0) < 0);
		wait(NULL);
	}
	fputs("rmdir(\"output\") = 0\nand no line end", stderr);
	mkdir("a) = 3", 0755);
	signal(SIGUSR1, on_signal);
	raise(SIGUSR1);
	syscall(1000);
	if (!dlopen("libresolv.so.2", RTLD_NOW) || pthread_create(&thread, NULL, exec_from_a_thread, NULL))
		return 1;
	/* It makes no call, so none depends on which thread comes first. */
	for (;;)
		is_spinning = 1;
}
