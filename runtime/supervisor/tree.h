/* The supervised processes and their threads. */
#ifndef SYSLACE_TREE_H
#define SYSLACE_TREE_H

#include <stdbool.h>
#include <sys/types.h>
#include <sys/user.h>
#include <time.h>

#include "state.h"

struct delivery {
	int signal;
	pid_t sender;
	bool forwarded;
	long milliseconds;
};

struct process {
	pid_t pid;
	/* Unlike a PID, never reused. */
	unsigned long serial, parent_serial;
	unsigned int threads;
	struct process_state *state;
	/* Opened early: once a process drops privileges, they may not open again. */
	int maps_fd, memory_fd;
	/* Counts changes of phase and of ranges, after which breakpoints must be set again. */
	unsigned int version;
	/* The current phase's filter is in place. Until then every call stops. */
	bool filtered;
	bool refuses_filter;
	/* An image started after `init`, which runs under its whole-program set. */
	bool late;
	struct task *injector;
	unsigned long filter_address;
	__u32 filter_phase;
	struct delivery last_delivery;
	struct process *next, **link;
};

struct task {
	pid_t tid;
	/* NULL while a new task waits for its parent to report it. */
	struct process *process;
	struct thread_state *state;
	/* The wait status of a first stop that came before the parent's report, and its time. */
	int early_status;
	time_t early_since;
	/* The phase whose filter was in place when the task last resumed. */
	__u32 covered_phase;
	unsigned int armed_version;
	bool has_breakpoints;
	bool maps_code;
	/* The errno that the current call is to end with, or 0. */
	int answer;
	/* A register that was changed for the current call, to be put back. */
	bool restores_rsi;
	struct user_regs_struct saved;
	struct task *next;
};

extern struct process *all_processes;

struct task *task_find(pid_t tid);
struct task *task_create(pid_t tid);
/* Puts `task` in `process`, with a copy of the flow state of `creator` if there is one. */
void task_join(struct task *task, struct process *process, const struct task *creator);
/* Frees the process with its last task. */
void task_destroy(struct task *task);
__u32 task_state_index(const struct task *task);
void tasks_for_each(void (*visit)(struct task *));

/* A copy of `parent`, or with none a process that has no policy yet. */
struct process *process_create(pid_t pid, const struct process *parent);
void process_open_files(struct process *process);
bool process_read(const struct process *process, __u64 address, void *buffer, size_t size);
/* Root without CAP_SYS_PTRACE can look into /proc/PID only as that process's user. */
void process_borrow_identity(const struct process *process);
void process_return_identity(void);
bool process_has_living_parent(const struct process *process);

#endif
