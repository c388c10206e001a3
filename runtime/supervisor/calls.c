#include "calls.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "backend.h"
#include "inject.h"
#include "message.h"
#include "phases.h"
#include "plan.h"
#include "ranges.h"
#include "report.h"

#define SET_REGISTER(task, name, value) \
	ptrace(PTRACE_POKEUSER, (task)->tid, offsetof(struct user, regs.name), (long)(value))

void calls_kill(struct process *process)
{
	process->state->killed = true;
	if (kill(process->pid, SIGKILL) && errno != ESRCH)
		die("cannot kill process %d: %m; give syslace CAP_KILL", process->pid);
}

/* The errno is set when the call ends, since another filter may answer it first. */
static void refuse(struct task *task, const struct call *call, int error)
{
	long failed;

	task->answer = error;
	/* Another filter may kill for the number -1. A clone3 with a size of 0 does nothing either. */
	task->restores_rsi = call->nr == SYS_clone3 && !call->foreign;
	if (task->restores_rsi) {
		task->saved.rsi = call->args[1];
		failed = SET_REGISTER(task, rsi, 0);
	} else {
		failed = SET_REGISTER(task, orig_rax, -1);
	}
	if (failed && errno != ESRCH)
		die("cannot refuse a call of process %d: %m", task->process->pid);
}

/* Returns false for a call that would take itself or its children out of the supervisor's sight. */
static bool keep_in_sight(struct task *task, const struct call *call)
{
	const __u64 *args = call->args;

	if (call->nr == SYS_clone && args[0] & CLONE_UNTRACED)
		SET_REGISTER(task, rdi, args[0] & ~(__u64)CLONE_UNTRACED);
	/* A listener outranks RET_TRACE, and could wave held calls through. */
	if (call->nr == SYS_seccomp && args[1] & SECCOMP_FILTER_FLAG_NEW_LISTENER)
		return false;
	/* The program's own filter might kill it for a call that we inject. */
	if ((call->nr == SYS_seccomp && (__u32)args[0] <= SECCOMP_SET_MODE_FILTER && args[2]) ||
	    (call->nr == SYS_prctl && (__u32)args[0] == PR_SET_SECCOMP && args[2]))
		task->process->refuses_filter = true;
	task->maps_code = call->nr == SYS_mmap && args[2] & PROT_EXEC && !(args[3] & MAP_ANONYMOUS);
	return true;
}

static enum verdict judge(struct task *task, const struct call *call)
{
	const struct thread_state *flow = backend.tracks_flow ? task->state : NULL;
	enum verdict verdict = plan_decide(task->process->state, flow, call);

	if (verdict != VERDICT_ORIGIN)
		return verdict;
	ranges_refresh(task);
	return plan_decide(task->process->state, flow, call);
}

static void enforce(struct task *task, const struct call *call)
{
	struct process *process = task->process;
	struct violation seen = {
		.call = *call,
		.tid = task->tid,
		.phase = process->state->phase,
		.previous = backend.tracks_flow ? task->state->previous : NO_ROW,
		.verdict = judge(task, call),
	};

	if (seen.verdict >= VERDICT_SET && !plan.options.audit) {
		refuse(task, call, EPERM);
		report_call(process, &seen, plan.options.answer_errno ? OUTCOME_REFUSED : OUTCOME_KILLED_BEFORE);
		if (!plan.options.answer_errno)
			calls_kill(process);
		/* The program goes on from a place that the matrix may not know. */
		task->state->previous = NO_ROW;
	} else if (seen.verdict == VERDICT_ENOSYS || (!call->foreign && !keep_in_sight(task, call))) {
		refuse(task, call, ENOSYS);
	} else {
		if (seen.verdict >= VERDICT_SET || (seen.verdict == VERDICT_UNSEEN && !process->late))
			report_call(process, &seen, OUTCOME_LET_THROUGH);
		plan_advance(task->state, seen.phase, call->nr);
	}
}

static void on_entry(struct task *task, const struct __ptrace_syscall_info *info)
{
	bool from_filter = info->op == PTRACE_SYSCALL_INFO_SECCOMP;
	struct call call = {
		.ip = info->instruction_pointer,
		.nr = info->entry.nr,
		.foreign = info->arch != AUDIT_ARCH_X86_64,
	};

	/* A call can stop twice: for ptrace, and then for a filter. One judgement is enough. */
	if (from_filter ? task->state->held : task->process->filtered)
		return;
	memcpy(call.args, info->entry.args, sizeof(call.args));
	task->state->held = true;
	if (!call.foreign)
		phases_on_call(task, &call);
	if (!from_filter && !call.foreign && inject_begin(task))
		return;
	if (task->process->state->phase != NO_PHASE)
		enforce(task, &call);
}

static void on_exit_from_call(struct task *task, long result)
{
	struct process *process = task->process;

	if (process->injector == task) {
		inject_finish(task, result);
	} else if (task->answer) {
		SET_REGISTER(task, rax, -task->answer);
		if (task->restores_rsi)
			SET_REGISTER(task, rsi, task->saved.rsi);
	} else if (task->maps_code && !ranges_refresh(task)) {
		SAY_ONCE("warning: process %d loaded code that syslace may not inspect without "
			 "CAP_SYS_PTRACE, so origins are not enforced in it", process->pid);
		process->state->origins_unknown = true;
	}
	task->answer = 0;
	task->maps_code = false;
	task->state->held = false;
}

void calls_on_stop(struct task *task)
{
	struct __ptrace_syscall_info info;

	if (ptrace(PTRACE_GET_SYSCALL_INFO, task->tid, sizeof(info), &info) < 0) {
		if (errno != ESRCH)
			die("cannot read a call of process %d: %m; syslace needs Linux 5.3 or later",
			    task->process->pid);
		return;
	}
	if (info.op == PTRACE_SYSCALL_INFO_EXIT)
		on_exit_from_call(task, info.exit.rval);
	else
		on_entry(task, &info);
}

void calls_on_detection(const struct violation *violation)
{
	struct task *task = task_find(violation->tid);

	if (!task || !task->process)
		return;
	report_call(task->process, violation, plan.options.audit ? OUTCOME_LET_THROUGH : OUTCOME_KILLED_AFTER);
	if (!plan.options.audit)
		calls_kill(task->process);
}
