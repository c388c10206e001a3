/* Tells the user of violations, on standard error and in the log. */
#ifndef SYSLACE_REPORT_H
#define SYSLACE_REPORT_H

#include "tree.h"

enum outcome {
	/* The call did not run. */
	OUTCOME_KILLED_BEFORE,
	OUTCOME_REFUSED,
	/* The call may have run. */
	OUTCOME_KILLED_AFTER,
	OUTCOME_LET_THROUGH,
};

void report_open(void);
void report_call(const struct process *process, const struct violation *violation, enum outcome outcome);
void report_exec(const struct task *task, __u32 old_phase, const char *path, enum outcome outcome);

#endif
