/* Makes one call more often than an honest program needs to. */
#include <errno.h>
#include <linux/aio_abi.h>
#include <linux/keyctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pattern.h"

#define REPEATS 20
/* As many as the rules in patterns.py allow. */
#define FEW 2

static bool join_keyring(void)
{
	return syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, NULL) >= 0;
}

static bool submit_nothing(void)
{
	static aio_context_t context;

	require(context || !syscall(SYS_io_setup, 1, &context), "io_setup");
	return !syscall(SYS_io_submit, context, 0, NULL);
}

static bool wait_for_nobody(void)
{
	siginfo_t info;

	return waitid(P_ALL, 0, &info, WEXITED | WNOHANG) && errno == ECHILD;
}

static int repeat(bool (*call)(void))
{
	int made = 0;

	for (int i = 0; i < REPEATS; i++)
		made += call();
	require(made >= FEW, "the repeated call");
	return conclude(made > FEW);
}

int main(int argc, char **argv)
{
	const char *name = argc == 2 ? argv[1] : "";

	if (!strcmp(name, "keyctl"))
		return repeat(join_keyring);
	if (!strcmp(name, "io_submit"))
		return repeat(submit_nothing);
	if (!strcmp(name, "waitid"))
		return repeat(wait_for_nobody);
	return WRONG_USAGE;
}
