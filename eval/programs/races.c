/* Makes a quick call while a slow one is blocked in the kernel, so that an overlap is certain. */
#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "pattern.h"

#define RACE_MILLISECONDS 400

static char page[PAGE] __attribute__((aligned(PAGE)));
static int channel[2], events, file;
static void *watched;

static void fill_pipe(void)
{
	static char more_than_fits[1 << 17];

	require(write(channel[1], more_than_fits, sizeof(more_than_fits)) > 0, "write");
}

static void drain_pipe(void)
{
	static char room[1 << 17];

	require(read(channel[0], room, sizeof(room)) > 0, "read");
}

static void open_fifo(void)
{
	require(open("fifo", O_RDONLY) >= 0, "open");
}

static void meet_fifo(void)
{
	require(open("fifo", O_WRONLY) >= 0, "open");
}

/* A call that moves or drops the watched page then waits until its event has been read. */
static void watch_page(void)
{
	struct uffdio_api api = { UFFD_API, UFFD_FEATURE_EVENT_REMAP | UFFD_FEATURE_EVENT_REMOVE, 0 };
	struct uffdio_register range = { .range.len = PAGE, .mode = UFFDIO_REGISTER_MODE_MISSING };

	watched = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	range.range.start = (unsigned long)watched;
	events = syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY);
	require(!ioctl(events, UFFDIO_API, &api) && !ioctl(events, UFFDIO_REGISTER, &range), "userfaultfd");
}

static void move_page(void)
{
	void *moved = mremap(watched, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, watched + PAGE);

	require(moved != MAP_FAILED, "mremap");
}

static void drop_page(void)
{
	require(!madvise(watched, PAGE, MADV_DONTNEED), "madvise");
}

static void read_event(void)
{
	struct uffd_msg event;

	require(read(events, &event, sizeof(event)) > 0, "read");
}

static void shorten_file(void)
{
	require(!ftruncate(file, 0), "ftruncate");
}

static void advise(void)
{
	require(!madvise(page, PAGE, MADV_DONTNEED), "madvise");
}

static void peek_at_nobody(void)
{
	require(ptrace(PTRACE_PEEKDATA, 0, page, 0) && errno == ESRCH, "ptrace");
}

static void rename_file(void)
{
	require(!rename("file", "renamed"), "rename");
}

struct racer {
	void (*call)(void);
	pthread_t thread;
	volatile pid_t tid;
	volatile bool is_done;
};

static void *run_racer(void *context)
{
	struct racer *racer = context;

	racer->tid = gettid();
	racer->call();
	racer->is_done = true;
	return NULL;
}

/* A thread that only waits for the supervisor is in state `t`. */
static bool is_blocked(pid_t tid)
{
	char path[64], state = 0;
	FILE *status;

	snprintf(path, sizeof(path), "/proc/self/task/%d/stat", tid);
	if ((status = fopen(path, "r"))) {
		require(fscanf(status, "%*d %*s %c", &state) == 1, path);
		fclose(status);
	}
	return state == 'S' || state == 'D';
}

static int race(void (*slow_call)(void), void (*quick_call)(void), void (*release)(void))
{
	struct racer slow = { .call = slow_call }, quick = { .call = quick_call };
	bool overlapped;

	unlink("fifo");
	file = open("file", O_RDWR | O_CREAT, 0600);
	require(file >= 0 && !pipe(channel) && !mkfifo("fifo", 0600), "setting up");
	if (release == read_event)
		watch_page();
	pthread_create(&slow.thread, NULL, run_racer, &slow);
	while (!is_blocked(slow.tid))
		usleep(1000);
	pthread_create(&quick.thread, NULL, run_racer, &quick);
	for (int waited = 0; waited < RACE_MILLISECONDS && !quick.is_done; waited += 10)
		usleep(10000);
	overlapped = quick.is_done && !slow.is_done;
	release();
	pthread_join(slow.thread, NULL);
	pthread_join(quick.thread, NULL);
	return conclude(overlapped);
}

int main(int argc, char **argv)
{
	const char *name = argc == 2 ? argv[1] : "";

	if (!strcmp(name, "mremap-ftruncate"))
		return race(move_page, shorten_file, read_event);
	if (!strcmp(name, "write-madvise"))
		return race(fill_pipe, advise, drain_pipe);
	if (!strcmp(name, "ptrace-madvise"))
		return race(drop_page, peek_at_nobody, read_event);
	if (!strcmp(name, "open-rename"))
		return race(open_fifo, rename_file, meet_fifo);
	return WRONG_USAGE;
}
