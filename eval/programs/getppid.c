/*
 * Times getppid once start-up is over. For each byte on standard input it prints the nanoseconds a
 * call of its fastest batch. argv[1] is how many empty filters to install first.
 */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define CALLS 2000
#define BATCHES 25

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1e9 + time.tv_nsec;
}

/* It reads an argument, so the kernel's bitmap cannot skip it. */
static int install_empty_filter(void)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	       syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW,
		       &(struct sock_fprog){ 2, code });
}

__attribute__((noipa)) void serve(void)
{
	while (getchar() != EOF) {
		double fastest = 1e18;

		for (int batch = 0; batch < BATCHES; batch++) {
			double start = now(), taken;

			for (int i = 0; i < CALLS; i++)
				getppid();
			taken = now() - start;
			fastest = taken < fastest ? taken : fastest;
		}
		printf("%.2f\n", fastest / CALLS);
		fflush(stdout);
	}
}

int main(int argc, char **argv)
{
	printf("%.0f\n", now());
	fflush(stdout);
	for (int filters = argc > 1 ? atoi(argv[1]) : 0; filters > 0; filters--)
		if (install_empty_filter())
			return 1;
	serve();
	return 0;
}
