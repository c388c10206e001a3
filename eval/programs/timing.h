/* Times an operation by its fastest batch, which is the one that nothing disturbed. */
#include <time.h>

#define BATCHES 25

static inline double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1e9 + time.tv_nsec;
}

/* Inlined, so that the operation is called directly. */
__attribute__((always_inline)) static inline double nanoseconds_each(void (*operation)(void),
								     int batch_size)
{
	double fastest = 1e18;

	for (int batch = 0; batch < BATCHES; batch++) {
		double start = now(), taken;

		for (int i = 0; i < batch_size; i++)
			operation();
		taken = now() - start;
		fastest = taken < fastest ? taken : fastest;
	}
	return fastest / batch_size;
}
