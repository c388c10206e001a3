/* Thousands of threads and forks, a chain of execs from a second thread, and mapping churn. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define THREADS 2000
#define FORKS 1000

static pthread_barrier_t everyone;
static volatile int is_over;

static void *meet(void *unused)
{
	pthread_barrier_wait(&everyone);
	getppid();
	return unused;
}

static int many_threads(void)
{
	static pthread_t threads[THREADS];
	pthread_attr_t small;

	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 65536);
	pthread_barrier_init(&everyone, NULL, THREADS);
	for (int i = 0; i < THREADS; i++)
		if (pthread_create(&threads[i], &small, meet, NULL))
			return 1;
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	return 0;
}

static int many_forks(void)
{
	int status;

	for (int i = 0; i < FORKS; i++)
		if (!fork())
			_exit(getppid() == 0);
	for (int i = 0; i < FORKS; i++)
		if (wait(&status) < 0 || status)
			return 2;
	return 0;
}

static void *churn(void *unused)
{
	for (int i = 0; i < 100; i++) {
		void *code = mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		dlclose(dlopen("libm.so.6", RTLD_NOW));
		munmap(code, 4096);
	}
	is_over = 1;
	return unused;
}

static void *replace(void *left)
{
	execl("/proc/self/exe", "crowd", (char *)left + 1, NULL);
	exit(3);
}

int main(int argc, char **argv)
{
	static char execs[51] = { [0 ... 49] = 'x' };
	pthread_t thread;

	if (argc == 1) {
		pthread_create(&thread, NULL, churn, NULL);
		while (!is_over)
			getppid(), usleep(50);
		if (many_forks() || many_threads())
			return 1;
	}
	if (argc > 1 && !argv[1][0])
		return 0;
	pthread_create(&thread, NULL, replace, argc > 1 ? argv[1] : execs);
	return pause();
}
