/*
 * A seccomp filter that is not syslace's refuses the middle one of three calls. Given a command, this
 * program runs that under the filter, as a container engine would. Given "-", it installs none.
 */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getsid, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	int was_refused;

	if (argc != 2 && (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
			  prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 4, code })))
		return 1;
	if (argc > 2)
		return execv(argv[1], argv + 1);
	getppid();
	was_refused = getsid(0) < 0;
	getpgrp();
	return !was_refused;
}
