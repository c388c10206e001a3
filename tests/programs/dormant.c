/* Uses parts of glibc that make further calls only if the feature named by -D is asked for. */
#include <glob.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef RPC
/* Only programs that were linked long ago can have it. */
__asm__(".symver svc_register, svc_register@GLIBC_2.2.5");
int svc_register(void *transport, long program, long version, void *(*dispatch)(void *), long protocol);
#endif

static void *work(void *argument)
{
#ifdef RPC
	svc_register(NULL, 1, 1, work, 0);
#endif
	return argument;
}

int main(void)
{
	pthread_mutexattr_t kind;
	pthread_mutex_t mutex;
	pthread_attr_t settings;
	pthread_t thread;
	glob_t found;
	char name[] = "made-XXXXXX";
	int flags = GLOB_BRACE;

	pthread_mutexattr_init(&kind);
	pthread_attr_init(&settings);
	pthread_mutexattr_setprotocol(&kind, PTHREAD_PRIO_INHERIT);
#if defined(CEILING)
	pthread_mutexattr_setprotocol(&kind, PTHREAD_PRIO_PROTECT);
#elif defined(SCHEDULING)
	pthread_attr_setinheritsched(&settings, PTHREAD_EXPLICIT_SCHED);
	pthread_attr_setschedpolicy(&settings, SCHED_OTHER);
#elif defined(AFFINITY)
	pthread_attr_setaffinity_np(&settings, sizeof(cpu_set_t), &(cpu_set_t){ { -1UL } });
#elif defined(TILDE)
	flags |= GLOB_TILDE;
	unsetenv("HOME");
#elif defined(PIPE)
	pclose(popen(":", "r"));
#elif defined(FOLDER)
	if (!mkdtemp((char[]){ "folder-XXXXXX" }))
		return 1;
#endif
	pthread_mutex_init(&mutex, &kind);
	pthread_mutex_lock(&mutex);
	if (pthread_create(&thread, &settings, work, NULL) == 0)
		pthread_join(thread, NULL);
	glob("~/*", flags, NULL, &found);
	return fclose(fdopen(mkstemp(name), "w"));
}
