// SPDX-License-Identifier: GPL-2.0-only
/* The generic filter. It knows no program: all policy is in maps, and it acts on marked threads only. */
#include <linux/bpf.h>

#include "kernel_types.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "decide.h"

#define SIGKILL 9
#define SIG_IGN 1
#define MAX_PID_NAMESPACE_LEVEL 32

char LICENSE[] SEC("license") = "GPL";

const volatile struct filter_settings settings;

/* Thread ID to an index into `threads`. Only the supervisor adds entries. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MAX_THREADS);
	__type(key, __u32);
	__type(value, __u32);
} marks SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, MAX_THREADS);
	__type(key, __u32);
	__type(value, struct thread_state);
} threads SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, MAX_PROCESSES);
	__type(key, __u32);
	__type(value, struct process_state);
} processes SEC(".maps");

/* The loader sizes the next four to the profile. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct call_rule);
} rules SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, struct argument_key);
	__type(value, __u8);
} arguments SEC(".maps");

/* The previous call's row, then the next call's bit. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, 1);
	__type(key, __u32);
	__array(values, struct {
		__uint(type, BPF_MAP_TYPE_ARRAY);
		__uint(max_entries, CALLS_PER_PHASE / 64);
		__uint(key_size, sizeof(__u32));
		__uint(value_size, sizeof(__u64));
	});
} transitions SEC(".maps");

/* The call's row, then the file and offset of its instruction. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, 1);
	__type(key, __u32);
	__array(values, struct {
		__uint(type, BPF_MAP_TYPE_HASH);
		__uint(max_entries, 1);
		__uint(key_size, sizeof(__u64));
		__uint(value_size, sizeof(__u8));
	});
} origins SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 18);
} violations SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} lost_reports SEC(".maps");

DECIDE_INLINE const struct call_rule *rule_of(__u32 row)
{
	return bpf_map_lookup_elem(&rules, &row);
}

DECIDE_INLINE bool allows_argument(struct argument_key key)
{
	return bpf_map_lookup_elem(&arguments, &key);
}

DECIDE_INLINE bool allows_origin(__u32 row, __u64 site)
{
	void *sites = bpf_map_lookup_elem(&origins, &row);

	return sites && bpf_map_lookup_elem(sites, &site);
}

DECIDE_INLINE bool allows_step(__u32 previous_row, __u32 nr)
{
	void *successors = bpf_map_lookup_elem(&transitions, &previous_row);
	__u32 word = nr / 64;
	__u64 *bits = successors ? bpf_map_lookup_elem(successors, &word) : 0;

	return bits && *bits >> nr % 64 & 1;
}

/* The thread's ID as the supervisor sees it. In a container, the host's ID names someone else. */
static __always_inline __u32 current_tid(void)
{
	struct task_struct *task;
	struct pid *pid;
	__u32 depth;

	if (!settings.pid_namespace)
		return bpf_get_current_pid_tgid();
	task = (void *)bpf_get_current_task();
	pid = BPF_CORE_READ(task, thread_pid);
	depth = BPF_CORE_READ(pid, level);
	for (__u32 level = 1; level <= MAX_PID_NAMESPACE_LEVEL && level <= depth; level++) {
		struct upid *id = (void *)pid->numbers + level * bpf_core_type_size(struct upid);

		if (BPF_CORE_READ(id, ns, ns.inum) == settings.pid_namespace)
			return BPF_CORE_READ(id, nr);
	}
	return 0;
}

static __always_inline struct thread_state *marked_thread(__u32 tid)
{
	__u32 *index = bpf_map_lookup_elem(&marks, &tid);

	return index ? bpf_map_lookup_elem(&threads, index) : 0;
}

static __always_inline void report(struct violation *violation)
{
	__u32 first = 0;
	__u64 *lost;

	if (bpf_ringbuf_output(&violations, violation, sizeof(*violation), 0) &&
	    (lost = bpf_map_lookup_elem(&lost_reports, &first)))
		__sync_fetch_and_add(lost, 1);
}

/* This hook cannot stop the call. seccomp has already held those that must not run unjudged. */
SEC("tp_btf/sys_enter")
int check_call(__u64 *context)
{
	__u32 tid = current_tid();
	struct thread_state *thread = marked_thread(tid);
	struct pt_regs *regs = (void *)context[0];
	struct process_state *process;
	struct violation seen;

	if (!thread || thread->held)
		return 0;
	process = bpf_map_lookup_elem(&processes, &thread->process);
	if (!process || process->phase == NO_PHASE)
		return 0;
	seen = (struct violation){
		/* seccomp holds every i386 call, so none arrives here unjudged. */
		.call = { .ip = regs->ip,
			  .args = { regs->di, regs->si, regs->dx, regs->r10, regs->r8, regs->r9 },
			  .nr = context[1] },
		.tid = tid,
		.phase = process->phase,
		.previous = thread->previous,
	};
	seen.verdict = decide(process, seen.phase, thread, &seen.call);
	advance(thread, seen.phase, seen.call.nr);
	if (seen.verdict < VERDICT_SET)
		return 0;
	report(&seen);
	if (!settings.audit) {
		process->killed = 1;
		bpf_send_signal(SIGKILL);
	}
	return 0;
}

SEC("tp_btf/signal_deliver")
int note_signal(__u64 *context)
{
	struct thread_state *thread = marked_thread(current_tid());
	struct k_sigaction *action = (void *)context[2];

	if (thread && (__u64)BPF_CORE_READ(action, sa.sa_handler) > SIG_IGN)
		enter_handler(thread);
	return 0;
}
