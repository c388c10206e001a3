/* Calls that depend on the host or on the size of the input, and a switch between coroutines. */
#include <stdlib.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

static ucontext_t here, there;

static int compare(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

static void coroutine(void)
{
	getppid();
	swapcontext(&there, &here);
	getsid(0);
}

int main(void)
{
	static int numbers[100000];
	static char stack[65536];
	struct timespec now;

	qsort(numbers, 100000, sizeof(int), compare);
	/* The vDSO passes this clock on to the kernel. */
	if (clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now))
		return 1;
	getcontext(&there);
	there.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
	there.uc_link = &here;
	makecontext(&there, coroutine, 0);
	swapcontext(&here, &there);
	getuid();
	swapcontext(&here, &there);
	getgid();
	return 0;
}
