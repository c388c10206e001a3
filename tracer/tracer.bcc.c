// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * The bcc tracer. It reports a step only the first time, so a long run costs no more events than a
 * short one. It uses no kernel header: AT_type__member is that member's offset, from BTF.
 * tracer/bcc_tracer.py defines those and the other constants, and reads the events.
 */

#define NO_CALL 0xffff
#define TS_COMPAT 0x2
#define PATH_BYTES 4096
#define NAME_BYTES 256
#define MAX_DEPTH 64
#define UPID_BYTES 16

#define READ(type, address) \
	({ type value_ = 0; bpf_probe_read_kernel(&value_, sizeof(value_), (void *)(address)); value_; })
#define POINTER(address) READ(u64, address)

enum kind { CALL, FOREIGN, FORK, THREAD, EXEC, MAPPING, SIGNAL, EXIT };

/* The tail of pt_regs that holds a call's arguments. Its layout is part of the ptrace interface. */
#define REGISTERS_AT 56
struct registers {
	u64 r10, r9, r8, ax, cx, dx, si, di, orig_ax, ip;
};

struct event {
	u32 kind;
	u32 tid;
	/* The call, the signal, or the new task. */
	u32 number;
	u32 previous;
	/* Just past the instruction, or the start of the mapping. */
	u64 address;
	u64 args[6];
};

/* A path's names, last first, each ending in a zero. */
struct event_with_path {
	struct event event;
	char names[PATH_BYTES + NAME_BYTES];
};

struct thread {
	u32 pid, tid;
	u32 previous;
	u32 under_way;
};

/* Processes with the same `history` have the same mappings, and have made the same calls. */
struct process {
	u64 history;
	u32 threads;
	u32 has_execed;
	u8 has_made[CALLS];
};

struct step {
	u64 history, ip;
	/* The era, the kind of event, and whether this is the main thread. */
	u32 circumstances;
	u32 number, previous, argument;
};

/* One value more than MAX_VALUES tells the reader that there are many. */
struct values {
	u32 seen[6][MAX_VALUES + 1];
	u32 count[6];
};

struct call_kind {
	u32 scalars;
	u32 constrainable, mask;
};

struct tree {
	u64 root;
	u64 lost;
	u32 pid_level;
};

struct blanks {
	struct process process;
	struct values values;
};

BPF_HASH(threads, u64, struct thread, MAX_TASKS);
BPF_F_TABLE("hash", u32, struct process, processes, MAX_TASKS, BPF_F_NO_PREALLOC);
BPF_TABLE("lru_hash", struct step, struct values, steps, 32768);
BPF_ARRAY(call_kinds, struct call_kind, CALLS);
BPF_PERCPU_ARRAY(counts, u64, CALLS);
BPF_ARRAY(trees, struct tree, 1);
/* Raised to have every step reported again. */
BPF_ARRAY(eras, u32, 1);
BPF_ARRAY(blanks, struct blanks, 1);
BPF_PERCPU_ARRAY(drafts, struct event_with_path, 1);
BPF_RINGBUF_OUTPUT(events, RING_PAGES);

struct context {
	u64 task;
	u32 tgid;
	struct thread *thread;
	struct process *process;
	struct tree *tree;
	struct blanks *blank;
};

/* False for every task that is not ours, after one failed look-up. */
static __always_inline bool find_context(struct context *context)
{
	u64 task = bpf_get_current_task();
	u32 zero = 0, tgid;

	context->task = task;
	context->thread = threads.lookup(&task);
	if (!context->thread)
		return false;
	context->tgid = tgid = bpf_get_current_pid_tgid() >> 32;
	context->process = processes.lookup(&tgid);
	if (!context->process)
		return false;
	context->tree = trees.lookup(&zero);
	if (!context->tree)
		return false;
	context->blank = blanks.lookup(&zero);
	return context->blank;
}

static __always_inline bool emit(struct tree *tree, void *event, u32 size)
{
	if (!events.ringbuf_output(event, size, 0))
		return true;
	__sync_fetch_and_add(&tree->lost, 1);
	return false;
}

/* The ID by which syslace knows the task, which differs from the kernel's in a container. */
static __always_inline u32 id_of(u64 task, const struct tree *tree)
{
	u64 pid = POINTER(task + AT_task_struct__thread_pid);

	return READ(u32, pid + AT_pid__numbers + tree->pid_level * UPID_BYTES);
}

static __always_inline void extend_history(struct process *process, u64 news)
{
	u64 mixed = (process->history ^ news) * 0x9e3779b97f4a7c15ull;

	process->history = (mixed ^ mixed >> 29) + 1;
}

/* syslace's child marks itself before it execs, with a number that only it knows. */
static __always_inline void mark_first_task(u64 task)
{
	u32 zero = 0, tgid = bpf_get_current_pid_tgid() >> 32;
	struct thread thread = { .previous = NO_CALL, .under_way = NO_CALL };
	struct blanks *blank = blanks.lookup(&zero);
	struct tree *tree = trees.lookup(&zero);
	struct process *process;

	if (!blank || !tree || tree->root)
		return;
	tree->pid_level = READ(u32, POINTER(task + AT_task_struct__thread_pid) + AT_pid__level);
	tree->root = POINTER(POINTER(task + AT_task_struct__fs) + AT_fs_struct__root + AT_path__dentry);
	thread.pid = thread.tid = id_of(task, tree);
	processes.update(&tgid, &blank->process);
	process = processes.lookup(&tgid);
	if (process)
		process->threads = 1;
	threads.update(&task, &thread);
}

static __always_inline bool note_values(struct values *values, const u64 *args, u32 scalars)
{
	bool is_new = false;

#pragma unroll
	for (int index = 0; index < 6; index++) {
		u32 count = values->count[index], value = args[index];
		u64 differing = 1;

		if (!(scalars >> index & 1) || count > MAX_VALUES)
			continue;
		/* Without a branch, or the verifier would walk every combination. */
#pragma unroll
		for (int slot = 0; slot <= MAX_VALUES; slot++) {
			u64 difference = values->seen[index][slot] ^ value;

			asm volatile("" : "+r"(difference));
			differing &= -difference >> 63;
		}
		if (count && !differing)
			continue;
#pragma unroll
		for (int slot = MAX_VALUES; slot > 0; slot--)
			values->seen[index][slot] = values->seen[index][slot - 1];
		if (!count) {
#pragma unroll
			for (int slot = 1; slot <= MAX_VALUES; slot++)
				values->seen[index][slot] = value;
		}
		values->seen[index][0] = value;
		values->count[index] = count + 1;
		is_new = true;
	}
	return is_new;
}

static __always_inline void emit_if_new(struct context *context, struct event *event, u32 argument,
					u32 scalars, bool is_new)
{
	u32 zero = 0, *era = eras.lookup(&zero);
	struct step step = {
		.history = context->process->history,
		.ip = event->address,
		.circumstances = (era ? *era : 0) << 4 | event->kind << 1 | (event->tid == context->thread->pid),
		.number = event->number,
		.previous = event->previous,
		.argument = argument,
	};
	struct values *values = steps.lookup(&step);
	struct blanks *blank = context->blank;

	if (!values) {
		is_new = true;
		steps.update(&step, &blank->values);
		values = steps.lookup(&step);
	}
	if (values && note_values(values, event->args, scalars))
		is_new = true;
	/* A step that found no room gets another chance. */
	if (is_new && !emit(context->tree, event, sizeof(*event)))
		steps.delete(&step);
}

static __always_inline void emit_with_path(struct tree *tree, const struct event *event, u64 file)
{
	u64 dentry = POINTER(file + AT_file__f_path + AT_path__dentry);
	u64 mount = POINTER(file + AT_file__f_path + AT_path__mnt) - AT_mount__mnt;
	u32 zero = 0;
	struct event_with_path *draft = drafts.lookup(&zero);
	u64 *length;

	if (!draft)
		return;
	draft->event = *event;
	/* Kept in the map, where the verifier does not follow it around the loop. */
	length = &draft->event.args[0];
	*length = 0;
	for (int depth = 0; depth < MAX_DEPTH && file && dentry != tree->root; depth++) {
		u64 parent = POINTER(dentry + AT_dentry__d_parent), used = *(volatile u64 *)length;

		if (dentry == POINTER(mount + AT_mount__mnt + AT_vfsmount__mnt_root)) {
			if (mount == POINTER(mount + AT_mount__mnt_parent))
				break;
			dentry = POINTER(mount + AT_mount__mnt_mountpoint);
			mount = POINTER(mount + AT_mount__mnt_parent);
			continue;
		}
		*length = used + bpf_probe_read_kernel_str(
			&draft->names[used & (PATH_BYTES - 1)], NAME_BYTES,
			(void *)POINTER(dentry + AT_dentry__d_name + AT_qstr__name));
		if (dentry == parent)
			break;
		dentry = parent;
	}
	emit(tree, draft, sizeof(*event) + (*(volatile u64 *)length & (PATH_BYTES - 1)));
}

static __always_inline void read_arguments(struct event *event, u64 regs)
{
	struct registers saved = {};

	bpf_probe_read_kernel(&saved, sizeof(saved), (void *)(regs + REGISTERS_AT));
	event->address = saved.ip;
	event->args[0] = saved.di;
	event->args[1] = saved.si;
	event->args[2] = saved.dx;
	event->args[3] = saved.r10;
	event->args[4] = saved.r8;
	event->args[5] = saved.r9;
}

RAW_TRACEPOINT_PROBE(sys_enter)
{
	struct event event = { .kind = CALL, .number = ctx->args[1] };
	u32 number = event.number, argument = 0, scalars = 0;
	struct context context;
	bool is_first = false;

	if (!find_context(&context)) {
		if (number == NR_getppid) {
			read_arguments(&event, ctx->args[0]);
			if (event.args[0] == SECRET)
				mark_first_task(context.task);
		}
		return 0;
	}
	if (!context.process->has_execed)
		return 0;
	read_arguments(&event, ctx->args[0]);
	event.tid = context.thread->tid;
	event.previous = context.thread->previous;
	if (READ(u32, context.task + AT_thread_info__status) & TS_COMPAT) {
		event.kind = FOREIGN;
	} else if (number < CALLS) {
		struct call_kind *kind = call_kinds.lookup(&number);
		u64 *count = counts.lookup(&number);
		u8 *has_made = &context.process->has_made[event.number & (CALLS - 1)];

		if (!kind || !count)
			return 0;
		++*count;
		is_first = !*has_made;
		*has_made = true;
		scalars = kind->scalars;
		argument = READ(u32, &event.args[0] + kind->constrainable) & kind->mask;
		context.thread->previous = number == NR_rt_sigreturn ? NO_CALL : number;
		context.thread->under_way = number;
	} else {
		is_first = number == MARKER_NUMBER;
	}
	if (is_first)
		extend_history(context.process, number);
	emit_if_new(&context, &event, argument, scalars, is_first);
	return 0;
}

RAW_TRACEPOINT_PROBE(sys_exit)
{
	struct event event = { .kind = MAPPING };
	u64 task = bpf_get_current_task(), table, file = 0;
	struct thread *thread = threads.lookup(&task);
	struct context context;
	bool is_mmap;

	if (!thread)
		return 0;
	is_mmap = thread->under_way == NR_mmap;
	thread->under_way = NO_CALL;
	if (!is_mmap || (long)ctx->args[1] < 0 || !find_context(&context))
		return 0;
	read_arguments(&event, ctx->args[0]);
	if (!(event.args[2] & PROT_EXEC))
		return 0;
	event.tid = thread->tid;
	event.address = ctx->args[1];
	table = POINTER(POINTER(task + AT_task_struct__files) + AT_files_struct__fdt);
	if (!(event.args[3] & MAP_ANONYMOUS))
		file = POINTER(POINTER(table + AT_fdtable__fd) + 8 * (u32)event.args[4]);
	extend_history(context.process, bpf_ktime_get_ns());
	emit_with_path(context.tree, &event, file);
	return 0;
}

RAW_TRACEPOINT_PROBE(sched_process_fork)
{
	u64 child = ctx->args[1];
	struct event event = {};
	struct context context;
	struct thread thread;
	struct process *process;
	u32 tgid;

	if (!find_context(&context))
		return 0;
	tgid = READ(u32, child + AT_task_struct__tgid);
	thread = *context.thread;
	thread.under_way = NO_CALL;
	event.tid = thread.tid;
	event.number = thread.tid = id_of(child, context.tree);
	event.kind = tgid == context.tgid ? THREAD : FORK;
	process = context.process;
	if (event.kind == FORK) {
		thread.pid = thread.tid;
		processes.update(&tgid, process);
		process = processes.lookup(&tgid);
		if (process)
			process->threads = 0;
	}
	if (!process || threads.update(&child, &thread)) {
		__sync_fetch_and_add(&context.tree->lost, 1);
		return 0;
	}
	__sync_fetch_and_add(&process->threads, 1);
	emit(context.tree, &event, sizeof(event));
	return 0;
}

RAW_TRACEPOINT_PROBE(sched_process_exec)
{
	struct event event = { .kind = EXEC };
	struct context context;
	struct process *process;
	struct blanks *blank;
	u32 tgid;

	(void)ctx;
	if (!find_context(&context))
		return 0;
	/* A thread that execs takes over the leader's ID. */
	event.tid = context.thread->tid;
	event.number = context.thread->tid = context.thread->pid;
	context.thread->previous = NO_CALL;
	tgid = context.tgid;
	blank = context.blank;
	processes.update(&tgid, &blank->process);
	process = processes.lookup(&tgid);
	if (process) {
		process->history = bpf_ktime_get_ns() ^ (u64)tgid << 40;
		process->threads = process->has_execed = 1;
	}
	emit_with_path(context.tree, &event,
		       POINTER(POINTER(context.task + AT_task_struct__mm) + AT_mm_struct__exe_file));
	return 0;
}

RAW_TRACEPOINT_PROBE(signal_deliver)
{
	struct event event = { .kind = SIGNAL, .number = ctx->args[0] };
	struct context context;

	if (!find_context(&context) || event.number == SIGKILL)
		return 0;
	event.tid = context.thread->tid;
	context.thread->previous = NO_CALL;
	emit_if_new(&context, &event, 0, 0, false);
	return 0;
}

RAW_TRACEPOINT_PROBE(sched_process_exit)
{
	struct event event = { .kind = EXIT };
	u64 task = bpf_get_current_task();
	struct context context;

	(void)ctx;
	if (find_context(&context)) {
		u32 tgid = context.tgid;

		event.tid = context.thread->tid;
		emit(context.tree, &event, sizeof(event));
		__sync_fetch_and_add(&context.process->threads, -1);
		if (!context.process->threads)
			processes.delete(&tgid);
	}
	threads.delete(&task);
	return 0;
}
