/* A library that nothing calls. Its constructor leaves a pointer where -D says. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

extern void (*hook)(void);
void take(void (*)(void));

static void (*volatile stored)(void);

static void callback(void)
{
	getsid(0);
}

__attribute__((unused)) static void call_stored(void)
{
	stored();
}

__attribute__((constructor)) static void begin(void)
{
	stored = callback;
#if defined(DESTRUCTOR)
}

__attribute__((destructor)) static void end(void)
{
	stored();
#elif defined(AT_EXIT)
	atexit(call_stored);
#elif defined(AT_EXIT_UNSEEN)
	atexit(stored);
#elif defined(AT_FORK)
	pthread_atfork(NULL, call_stored, NULL);
#elif defined(SIGNAL)
	sigaction(SIGURG, &(struct sigaction){ .sa_handler = (__sighandler_t)stored }, NULL);
#elif defined(VARIABLE)
	hook = stored;
#elif defined(ARGUMENT)
	take(stored);
#else
	stored();
#endif
}
