/* Starts itself again through posix_spawn, through vfork, and from a second thread. */
#include <pthread.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

static char *again[] = { "/proc/self/exe", "again", NULL };

static void *replace(void *unused)
{
	execv(again[0], again);
	return unused;
}

static int failed(pid_t child)
{
	int status;

	return waitpid(child, &status, 0) != child || status;
}

int main(int argc, char **argv)
{
	pthread_t thread;
	pid_t child;

	(void)argv;
	if (argc > 1)
		return 0;
	if (posix_spawn(&child, again[0], NULL, NULL, again, environ) || failed(child))
		return 1;
	if (!(child = vfork()))
		_exit(execv(again[0], again));
	if (failed(child))
		return 2;
	pthread_create(&thread, NULL, replace, NULL);
	pthread_join(thread, NULL);
	return 3;
}
