/* Prints the nanoseconds that an io_uring no-op takes, and whether another operation is refused. */
#include <errno.h>
#include <linux/io_uring.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "timing.h"

#define DEPTH 32
#define BATCH 500

static struct io_uring_params layout;
static char *queues;
static int ring;

#define FIELD(offset) (*(volatile unsigned *)(queues + (offset)))

static void *map_part(size_t size, off_t part)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, ring, part);

	if (memory == MAP_FAILED)
		exit(1);
	return memory;
}

/* Submits the first request `count` times, and returns the last result. */
static int submit(unsigned count)
{
	struct io_uring_cqe *results = (void *)(queues + layout.cq_off.cqes);
	unsigned done;

	FIELD(layout.sq_off.tail) += count;
	if (syscall(SYS_io_uring_enter, ring, count, count, IORING_ENTER_GETEVENTS, NULL, 0) != count)
		exit(1);
	done = FIELD(layout.cq_off.head) = FIELD(layout.cq_off.tail);
	return results[(done - 1) % layout.cq_entries].res;
}

static void submit_nops(void)
{
	if (submit(DEPTH))
		exit(1);
}

int main(void)
{
	struct io_uring_sqe *requests;

	ring = syscall(SYS_io_uring_setup, DEPTH, &layout);
	if (ring < 0) {
		perror("io_uring_setup");
		return 1;
	}
	queues = map_part(layout.sq_off.array + DEPTH * sizeof(unsigned), IORING_OFF_SQ_RING);
	requests = map_part(DEPTH * sizeof(*requests), IORING_OFF_SQES);
	requests[0] = (struct io_uring_sqe){ .opcode = IORING_OP_NOP };
	printf("%.3f\n", nanoseconds_each(submit_nops, BATCH) / DEPTH);
	requests[0] = (struct io_uring_sqe){ .opcode = IORING_OP_FSYNC, .fd = -1 };
	puts(submit(1) == -EACCES ? "filtered" : "open");
	return 0;
}
