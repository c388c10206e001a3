#include "phases.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <unistd.h>

#include "message.h"
#include "notify.h"
#include "plan.h"
#include "ranges.h"

#define DEBUG_CONTROL 7
#define FOR_EACH_TRIGGER(trigger, task) \
	for (const struct plan_trigger *trigger = NULL; (trigger = next_trigger(task, trigger));)

static const struct plan_trigger *next_trigger(const struct task *task, const struct plan_trigger *trigger)
{
	const struct plan_trigger *first;
	const struct plan_phase *phase;

	if (task->process->state->phase == NO_PHASE)
		return NULL;
	phase = &plan.phases.items[task->process->state->phase];
	first = plan.triggers.items + phase->first_trigger;
	for (trigger = trigger ? trigger + 1 : first; trigger < first + phase->triggers; trigger++)
		if (trigger->any_thread || task->tid == task->process->pid)
			return trigger;
	return NULL;
}

static void enter_phase(struct process *process, __u32 phase)
{
	process->state->phase = phase;
	process->filtered = false;
	process->filter_address = 0;
	process->version++;
}

static __u32 first_phase_of_image(const struct process *process, char *path, size_t size)
{
	struct stat image = {};
	char link[64];
	ssize_t length;
	__u32 file;

	snprintf(link, sizeof(link), "/proc/%d/exe", process->pid);
	process_borrow_identity(process);
	length = readlink(link, path, size - 1);
	stat(link, &image);
	process_return_identity();
	if (length < 0) {
		snprintf(path, size, "a program that syslace may not inspect without CAP_SYS_PTRACE");
		return NO_PHASE;
	}
	path[length] = '\0';
	file = ranges_identify(path, image.st_dev, image.st_ino);
	for (size_t i = 0; i < plan.programs.count; i++)
		if (plan.programs.items[i].file == file)
			return plan.programs.items[i].first_phase;
	return NO_PHASE;
}

bool phases_begin_image(struct task *task, char *path, size_t size)
{
	struct process *process = task->process;
	__u32 old = process->state->phase, phase = first_phase_of_image(process, path, size);
	/* A filter outlives exec, and one that names no address still fits. */
	bool keeps_filter = process->filtered && phase == old && !plan.phases.items[old].patches;

	if (old != NO_PHASE && old != plan.programs.items[plan.phases.items[old].program].first_phase)
		process->late = true;
	*process->state = (struct process_state){ .strict = plan.options.strict_init && !process->late };
	enter_phase(process, phase);
	process->filtered = keeps_filter;
	process_open_files(process);
	ranges_refresh(task);
	return phase != NO_PHASE;
}

static __u64 breakpoint_of(const struct task *task, const struct plan_trigger *trigger)
{
	if (trigger->file == NO_FILE)
		return 0;
	return ranges_address(task->process->state, trigger->file, trigger->place);
}

static void set_debug_register(pid_t tid, int index, __u64 value)
{
	if (ptrace(PTRACE_POKEUSER, tid, offsetof(struct user, u_debugreg[index]), value) && errno != ESRCH)
		die("cannot set the hardware breakpoint that ends start-up: %m; "
		    "learn again with --serving-at syscall:NAME");
}

void phases_arm(struct task *task)
{
	__u64 control = 0;
	int used = 0;

	if (task->armed_version == task->process->version)
		return;
	task->armed_version = task->process->version;
	FOR_EACH_TRIGGER(trigger, task) {
		__u64 address = breakpoint_of(task, trigger);

		if (address) {
			set_debug_register(task->tid, used, address);
			control |= 1 << 2 * used++;
		}
	}
	if (control || task->has_breakpoints)
		set_debug_register(task->tid, DEBUG_CONTROL, control);
	task->has_breakpoints = control;
}

bool phases_on_trap(struct task *task)
{
	siginfo_t info;

	if (ptrace(PTRACE_GETSIGINFO, task->tid, 0, &info) || info.si_code != TRAP_HWBKPT)
		return false;
	FOR_EACH_TRIGGER(trigger, task) {
		if (breakpoint_of(task, trigger) == (__u64)info.si_addr) {
			enter_phase(task->process, trigger->phase);
			break;
		}
	}
	return true;
}

void phases_on_call(struct task *task, const struct call *call)
{
	FOR_EACH_TRIGGER(trigger, task) {
		if (trigger->file == NO_FILE &&
		    (trigger->place == NOTIFY_PLACE ? notify_says_ready(task, call) : trigger->place == call->nr)) {
			enter_phase(task->process, trigger->phase);
			break;
		}
	}
}
