/* A thread that start-up makes is done at once, or with an argument only after the first request. */
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/stat.h>
#include <unistd.h>

static sem_t go;

static void *set_up(void *unused)
{
	sem_wait(&go);
	mkdir("made-by-thread", 0755);
	return unused;
}

int main(int argc, char **argv)
{
	int requests = open("requests", O_RDWR);
	pthread_t thread;
	char request;

	(void)argv;
	sem_init(&go, 0, argc == 1);
	pthread_create(&thread, NULL, set_up, NULL);
	usleep(100000);
	while (read(requests, &request, 1) == 1 && request != 'q')
		sem_post(&go);
	return pthread_join(thread, NULL);
}
