/* Installs a filter of its own while it is a master. A thread from then calls mkdir once it serves. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

static volatile int is_running, is_serving;

static void *work(void *unused)
{
	is_running = 1;
	while (!is_serving)
		;
	mkdir("made", 0755);
	return unused;
}

__attribute__((noipa)) void serve(void)
{
	usleep(50000);
	is_serving = 1;
}

int main(void)
{
	struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
	pthread_t thread;

	getsid(0);
	if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 1, &allow }))
		return 1;
	pthread_create(&thread, NULL, work, NULL);
	while (!is_running)
		;
	serve();
	return pthread_join(thread, NULL);
}
