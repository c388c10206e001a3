#include "report.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "message.h"
#include "plan.h"
#include "ranges.h"

#define TEXT 2048
/* A flood of violations must not fill the disk. */
#define MAX_LINES_SAID 100
#define MAX_LINES_LOGGED 100000

struct entry {
	char call[32];
	char origin[TEXT];
	const char *rule, *phase, *program, *previous;
	pid_t pid, tid;
	enum outcome outcome;
	const __u64 *args;
};

static const char *const rule_names[] = {
	[VERDICT_UNSEEN] = "unseen", [VERDICT_SET] = "set",   [VERDICT_ARGUMENT] = "argument",
	[VERDICT_ORIGIN] = "origin", [VERDICT_FLOW] = "flow",
};

static const char *const outcome_texts[] = {
	[OUTCOME_KILLED_BEFORE] = "prevented, and the process killed",
	[OUTCOME_REFUSED] = "prevented with EPERM",
	[OUTCOME_KILLED_AFTER] = "the process was killed, but the call may have run",
	[OUTCOME_LET_THROUGH] = "let through (--audit)",
};

static FILE *log_file;
/* By row, a bit for each verdict that standard error has already had. */
static __u8 *already_said;

void report_open(void)
{
	const char *path = plan_string(plan.options.log_path);

	already_said = allocate(plan.rules.count, 1);
	if (*path && !(log_file = fopen(path, "ae")))
		die("cannot open the log %s: %m; pick another place", path);
}

static void log_string(const char *key, const char *text)
{
	fprintf(log_file, ", \"%s\": \"", key);
	for (const unsigned char *at = (const void *)text; *at; at++) {
		/* Bytes outside ASCII go as Python's surrogate escapes, which any name survives. */
		if (*at < ' ' || *at > '~' || *at == '"' || *at == '\\')
			fprintf(log_file, "\\u%04x", *at < 0x80 ? *at : 0xdc00 + *at);
		else
			fputc(*at, log_file);
	}
	fputc('"', log_file);
}

static void log_entry(const struct entry *entry)
{
	static int lines;

	if (!log_file)
		return;
	if (lines >= MAX_LINES_LOGGED) {
		SAY_ONCE("warning: the log has had %d lines from this run, and gets no more", lines);
		return;
	}
	lines++;
	fprintf(log_file, "{\"version\": 1, \"pid\": %d, \"tid\": %d", entry->pid, entry->tid);
	log_string("syscall", entry->call);
	log_string("rule", entry->rule);
	log_string("phase", entry->phase);
	log_string("program", entry->program);
	log_string(entry->args ? "origin" : "image", entry->origin);
	if (entry->previous)
		log_string("previous", entry->previous);
	for (int i = 0; entry->args && i < 6; i++)
		fprintf(log_file, "%s%llu%s", i ? ", " : ", \"args\": [", entry->args[i], i == 5 ? "]" : "");
	fprintf(log_file, ", \"prevented\": %s}\n", entry->outcome <= OUTCOME_REFUSED ? "true" : "false");
	if (fflush(log_file))
		SAY_ONCE("warning: cannot write the log: %m");
}

static void say_violation(const struct entry *entry, const char *reason, const char *remedy)
{
	static int lines;

	if (lines++ < MAX_LINES_SAID)
		say("violation of the %s rule: %s in phase %s of %s (pid %d) %s; %s. If it is legitimate, %s",
		    entry->rule, entry->call, entry->phase, entry->program, entry->pid, reason,
		    outcome_texts[entry->outcome], remedy);
	else
		SAY_ONCE("further violations go to --log only");
}

static const char *name_of(__u32 nr)
{
	return plan_string(plan.call_names.items[nr % CALLS_PER_PHASE]);
}

static struct entry entry_in_phase(__u32 phase, pid_t pid, pid_t tid, enum outcome outcome)
{
	const struct plan_phase *planned = &plan.phases.items[phase];

	return (struct entry){
		.phase = plan_string(planned->name),
		.program = plan_file_path(plan.programs.items[planned->program].file),
		.pid = pid,
		.tid = tid,
		.outcome = outcome,
	};
}

static void describe_call(struct entry *entry, const struct process *process, const struct call *call)
{
	__u64 address = call->ip - SYSCALL_LENGTH;
	const struct code_range *range = ranges_holding(process->state, address);

	if (call->foreign || call->nr >= CALLS_PER_PHASE)
		snprintf(entry->call, sizeof(entry->call), "%s_%u", call->foreign ? "i386" : "x32",
			 call->nr & 0x3fffffff);
	else
		snprintf(entry->call, sizeof(entry->call), "%s", name_of(call->nr));
	if (range && range->file != ANY_FILE)
		snprintf(entry->origin, TEXT, "%s+%#llx", plan_file_path(range->file), address - range->bias);
	else
		snprintf(entry->origin, TEXT, "%#llx", address);
	entry->args = call->args;
}

static void explain(const struct entry *entry, const struct violation *violation, __u32 row)
{
	const struct call_rule *rule = &plan.rules.items[row];
	const char *remedy = "learn again with a workload that does this, or name the plug-in with --library";
	char reason[2 * TEXT];
	int length = snprintf(reason, sizeof(reason), "from %s ", entry->origin), index = 0;
	char *rest = reason + length;
	size_t room = sizeof(reason) - length;

	if (violation->verdict == VERDICT_ORIGIN) {
		snprintf(rest, room, "is allowed only from the instructions that the profile lists");
	} else if (violation->verdict == VERDICT_FLOW) {
		snprintf(rest, room, "cannot follow %s", entry->previous ?: "anything but a signal handler");
	} else if (violation->verdict == VERDICT_ARGUMENT) {
		while (index < 5 && !rule->masks[index])
			index++;
		snprintf(rest, room, "is not allowed with %#llx as argument %d", entry->args[index], index);
	} else if (rule->standing == CALL_UNSEEN && !violation->call.foreign) {
		snprintf(rest, room, "was not seen in the traced start-up");
		remedy = "learn again from a start like this one, or drop --strict-init";
	} else {
		snprintf(rest, room, "is not in that phase's set");
	}
	say_violation(entry, reason, remedy);
}

void report_call(const struct process *process, const struct violation *violation, enum outcome outcome)
{
	struct entry entry = entry_in_phase(violation->phase, process->pid, violation->tid, outcome);
	__u32 row = violation->phase * CALLS_PER_PHASE + violation->call.nr % CALLS_PER_PHASE;
	bool is_repeat = already_said[row] & 1 << violation->verdict;

	already_said[row] |= 1 << violation->verdict;
	if (is_repeat && violation->verdict == VERDICT_UNSEEN)
		return;
	describe_call(&entry, process, &violation->call);
	entry.rule = rule_names[violation->verdict];
	if (violation->previous != NO_ROW)
		entry.previous = name_of(violation->previous);
	log_entry(&entry);
	if (violation->verdict == VERDICT_UNSEEN)
		say("warning: start-up called %s, which the traced run did not; "
		    "it is allowed unless --strict-init is given", entry.call);
	else if (!is_repeat || outcome == OUTCOME_KILLED_BEFORE || outcome == OUTCOME_KILLED_AFTER)
		explain(&entry, violation, row);
}

void report_exec(const struct task *task, __u32 old_phase, const char *path, enum outcome outcome)
{
	struct entry entry = entry_in_phase(old_phase, task->process->pid, task->tid, outcome);
	char reason[2 * TEXT];

	entry.rule = rule_names[VERDICT_SET];
	strcpy(entry.call, "execve");
	snprintf(entry.origin, TEXT, "%.*s", TEXT - 1, path);
	snprintf(reason, sizeof(reason), "started %s, which the profile does not cover", entry.origin);
	log_entry(&entry);
	say_violation(&entry, reason, "add that program with --exec");
}
