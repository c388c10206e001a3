/* Signals that arrive between any two calls, nest, restart a read, and leave through siglongjmp. */
#include <setjmp.h>
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

static sigjmp_buf outer, inner;
static volatile sig_atomic_t ticks;
static int channel[2];

static void leave(int signal)
{
	getegid();
	siglongjmp(signal == SIGUSR1 ? inner : outer, 1);
}

static void tick(int signal)
{
	(void)signal;
	geteuid();
	if (ticks % 5 == 0 && !sigsetjmp(inner, 1))
		raise(SIGUSR1);
	if (++ticks == 1000 && write(channel[1], "", 1) != 1)
		_exit(1);
}

int main(void)
{
	struct itimerval often = { { 0, 700 }, { 0, 700 } };
	char byte;

	if (pipe(channel))
		return 1;
	signal(SIGALRM, tick);
	signal(SIGUSR1, leave);
	signal(SIGUSR2, leave);
	if (!sigsetjmp(outer, 1))
		raise(SIGUSR2);
	getsid(0);
	setitimer(ITIMER_REAL, &often, NULL);
	while (ticks < 900) {
		getppid();
		getuid();
		getgid();
	}
	return read(channel[0], &byte, 1) != 1;
}
