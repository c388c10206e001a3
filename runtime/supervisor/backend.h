/*
 * What differs between back ends. Each is linked into a supervisor of its own, so that `seccomp`
 * runs where libbpf is not installed.
 */
#ifndef SYSLACE_BACKEND_H
#define SYSLACE_BACKEND_H

#include <stdbool.h>
#include <sys/types.h>

#include "state.h"

struct backend {
	struct process_state *processes;
	struct thread_state *threads;
	size_t max_processes, max_threads;
	/* Only a filter that sees every call can keep a thread's previous call. */
	bool tracks_flow;
	/* Readable when backend_collect has work, or -1. */
	int events_fd;
};

extern struct backend backend;

void backend_open(void (*on_violation)(const struct violation *));
/* The thread must be stopped or unreaped from one call to the other, so that its ID is not reused. */
void backend_mark(pid_t tid, __u32 thread_index);
void backend_unmark(pid_t tid);
void backend_collect(void);
void backend_close(void);

#endif
