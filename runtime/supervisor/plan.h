/* The plan: a profile compiled for one run. runtime/plan.py writes it. */
#ifndef SYSLACE_PLAN_H
#define SYSLACE_PLAN_H

#include <linux/filter.h>
#include <stdbool.h>
#include <stddef.h>

#include "state.h"

/* Every `name` and `path` is an offset into the plan's strings. */
struct plan_options {
	__u32 audit;
	__u32 strict_init;
	__u32 answer_errno;
	__u32 log_path;
	__u32 filter_path;
};

struct plan_program {
	__u32 file;
	__u32 first_phase;
};

/* A phase with no instructions gets no filter: the supervisor judges each of its calls. */
struct plan_phase {
	__u32 name;
	__u32 program;
	__u32 first_instruction, instructions;
	__u32 first_patch, patches;
	__u32 first_trigger, triggers;
};

#define NOTIFY_PLACE 0xffffffffu

/* With NO_FILE, `place` is a call's number or NOTIFY_PLACE. */
struct plan_trigger {
	__u32 phase;
	__u32 file;
	__u32 place;
	__u32 any_thread;
};

/* Instructions `at` and `at + 1` take the low and high half of an address. */
struct plan_patch {
	__u32 at;
	__u32 file;
	__u32 offset;
	/* The loader maps the file before the program starts, so the filter can wait for it. */
	__u32 expected;
};

struct plan_origin {
	__u64 row;
	__u64 site;
};

#define PLAN_ARRAY(type) \
	struct {          \
		const type *items; \
		size_t count;     \
	}

struct plan {
	struct plan_options options;
	PLAN_ARRAY(char) strings;
	PLAN_ARRAY(__u32) call_names;
	PLAN_ARRAY(__u32) file_paths;
	PLAN_ARRAY(struct plan_program) programs;
	PLAN_ARRAY(struct plan_phase) phases;
	PLAN_ARRAY(struct plan_trigger) triggers;
	PLAN_ARRAY(struct sock_filter) instructions;
	PLAN_ARRAY(struct plan_patch) patches;
	PLAN_ARRAY(struct call_rule) rules;
	PLAN_ARRAY(struct successors) transitions;
	PLAN_ARRAY(struct plan_origin) origins;
	PLAN_ARRAY(struct argument_key) arguments;
};

extern struct plan plan;

void plan_load(int fd);
const char *plan_string(__u32 offset);
const char *plan_file_path(__u32 file);

/* decide.h over the plan's own tables. */
enum verdict plan_decide(const struct process_state *process, const struct thread_state *thread,
			 const struct call *call);
void plan_advance(struct thread_state *thread, __u32 phase, __u32 nr);

#endif
