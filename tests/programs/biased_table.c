/* The compiler refers to `table` by the address before it, which lies in an exported object. */
#include <unistd.h>

static void job(void)
{
	getsid(0);
}

const char *after[4] = { "a" };
static void (*table[4])(void) = { job, job, job, job };
const char *before[4] = { "b" };
volatile long jobs = 4;

void replace(int index, void (*with)(void))
{
	table[index] = with;
}

long marker(void)
{
	for (long i = 1; i <= jobs; i++)
		table[i - 1]();
	return 0;
}
