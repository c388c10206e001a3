/* The `ebpf` back end: loads the generic filter, and shares its state through mapped arrays. */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "backend.h"
#include "ebpf_tables.h"
#include "message.h"
#include "plan.h"

#define INITIAL_PID_NAMESPACE 0xeffffffc

struct backend backend;

static struct bpf_object *filter;
static struct ring_buffer *reports;
static void (*report_to)(const struct violation *);
static int marks;

static void __attribute__((noreturn)) refuse(const char *step)
{
	die("cannot %s the eBPF filter: %m; %s, or use --backend seccomp", step,
	    errno == EPERM ? "it needs root, outside any user namespace, on a host that permits eBPF" :
			     "it needs Linux 5.19 or later with BTF (SYSLACE_DEBUG=1 shows more)");
}

static int map_fd(const char *name)
{
	return bpf_object__find_map_fd_by_name(filter, name);
}

static void configure(void)
{
	struct filter_settings settings = { .audit = plan.options.audit };
	struct bpf_map *constants = bpf_object__find_map_by_name(filter, ".rodata");
	struct stat pid_namespace;

	if (stat("/proc/self/ns/pid", &pid_namespace))
		refuse("configure");
	if (pid_namespace.st_ino != INITIAL_PID_NAMESPACE)
		settings.pid_namespace = pid_namespace.st_ino;
	if (!constants || bpf_map__set_initial_value(constants, &settings, sizeof(settings)) ||
	    ebpf_tables_size(filter))
		refuse("configure");
}

static void *share(const char *name, size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, map_fd(name), 0);

	if (memory == MAP_FAILED)
		refuse("map the state of");
	return memory;
}

static int pass_on(void *context, void *data, size_t size)
{
	(void)context;
	(void)size;
	report_to(data);
	return 0;
}

void backend_open(void (*on_violation)(const struct violation *))
{
	struct bpf_program *program;

	report_to = on_violation;
	if (!getenv("SYSLACE_DEBUG"))
		libbpf_set_print(NULL);
	filter = bpf_object__open(plan_string(plan.options.filter_path));
	if (!filter)
		refuse("open");
	configure();
	if (bpf_object__load(filter))
		refuse("load");
	if (ebpf_tables_fill(filter))
		refuse("fill the maps of");
	marks = map_fd("marks");
	reports = ring_buffer__new(map_fd("violations"), pass_on, NULL, NULL);
	if (!reports)
		refuse("listen to");
	backend = (struct backend){
		.processes = share("processes", MAX_PROCESSES * sizeof(struct process_state)),
		.threads = share("threads", MAX_THREADS * sizeof(struct thread_state)),
		.max_processes = MAX_PROCESSES,
		.max_threads = MAX_THREADS,
		.tracks_flow = true,
		.events_fd = ring_buffer__epoll_fd(reports),
	};
	/* The links are never pinned, so they end with the supervisor. */
	bpf_object__for_each_program(program, filter)
		if (!bpf_program__attach(program))
			refuse("attach");
}

void backend_mark(pid_t tid, __u32 thread_index)
{
	if (bpf_map_update_elem(marks, &tid, &thread_index, BPF_ANY))
		die("cannot put thread %d under the eBPF filter: %m; free some memory", tid);
}

void backend_unmark(pid_t tid)
{
	bpf_map_delete_elem(marks, &tid);
}

void backend_collect(void)
{
	ring_buffer__consume(reports);
}

void backend_close(void)
{
	struct bpf_program *program;
	__u32 first = 0;
	__u64 lost = 0;

	backend_collect();
	bpf_map_lookup_elem(map_fd("lost_reports"), &first, &lost);
	if (lost)
		say("warning: %llu violations came too fast to be reported", lost);
	bpf_object__for_each_program(program, filter) {
		struct bpf_prog_info info = {};
		__u32 size = sizeof(info);

		if (!bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size) &&
		    info.recursion_misses)
			say("warning: the kernel skipped the eBPF filter %llu times on this host",
			    info.recursion_misses);
	}
}
