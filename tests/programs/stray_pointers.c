/* Each macro picks a way in which start-up hands `flush` to serving without seeming to. */
#include <stddef.h>
#include <stdlib.h>
#include <unistd.h>

#define APART __attribute__((noinline))

typedef void (*handler)(void);

/* So that no unnamed variable lies just before the ones below. */
char padding[8192];

static void flush(void)
{
	fdatasync(1);
}

#if defined(EITHER_RECORD)
struct settings {
	int level;
	handler flush;
} defaults, *active;

APART void configure(struct settings *settings, handler function)
{
	settings->flush = function;
}

APART void serve(void)
{
	active->flush();
}

int main(int argc, char **argv)
{
	active = calloc(1, sizeof(*active));
	defaults.flush = flush;
	configure(argc > 1 ? &defaults : active, flush);
	serve();
	return !argv;
}
#elif defined(COUNTED_FROM_ONE)
handler handlers[8];
long a, b, c, d, e, f, g, h;
volatile long count = 1;

APART void serve(void)
{
	for (long i = 1, last = count; i <= last; i++)
		handlers[i - 1]();
}

int main(void)
{
	handlers[count - 1] = flush;
	serve();
}
#elif defined(FROM_THE_END)
handler handlers[4], *end = handlers + 4;

APART void serve(void)
{
	for (int i = 1; i <= 4; i++)
		if (end[-i])
			end[-i]();
}

int main(void)
{
	handlers[3] = flush;
	serve();
}
#elif defined(CONTAINER_OF)
struct job {
	handler run;
	void *link;
};
static void **queue;

APART void enqueue(void **link)
{
	*link = queue;
	queue = link;
}

APART void serve(void)
{
	for (void **link = queue; link; link = *link)
		((struct job *)((char *)link - offsetof(struct job, link)))->run();
}

int main(void)
{
	struct job job;

	job.run = flush;
	enqueue(&job.link);
	job.run();
	serve();
}
#endif
