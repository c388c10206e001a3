/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The tables and the state that the filter shares with the supervisor. codegen/maps.py packs the tables. */
#ifndef SYSLACE_STATE_H
#define SYSLACE_STATE_H

#include <linux/types.h>

/* A row is one call in one phase: phase * CALLS_PER_PHASE + number. */
#define CALLS_PER_PHASE 512
#define NO_ROW 0xffffffffu
#define NO_PHASE 0xffffffffu
#define NO_FILE 0xffffffffu
/* Code whose offsets mean nothing to the profile, because the file was replaced after start. */
#define ANY_FILE 0xfffffffeu

#define MAX_RANGES 16
#define MAX_PROCESSES 16384
#define MAX_THREADS 131072
#define SYSCALL_LENGTH 2

enum verdict {
	VERDICT_ALLOW,
	VERDICT_UNSEEN,
	VERDICT_ENOSYS,
	VERDICT_SET,
	VERDICT_ARGUMENT,
	VERDICT_ORIGIN,
	VERDICT_FLOW,
};

enum standing {
	CALL_DENIED,
	CALL_ALLOWED,
	CALL_UNSEEN,
	CALL_ENOSYS,
	/* Allowed, and no step in the flow. */
	CALL_INVISIBLE,
};

struct call_rule {
	__u8 standing;
	__u8 checks_origin;
	__u8 checks_arguments;
	__u8 unused;
	__u32 masks[6];
};

struct successors {
	__u64 bits[CALLS_PER_PHASE / 64];
};

struct argument_key {
	__u32 row;
	__u32 index;
	__u32 value;
};

/* Executable memory. Subtracting `bias` from an address gives its offset in the file. */
struct code_range {
	__u64 start;
	__u64 bias;
	__u32 size;
	__u32 file;
};

struct process_state {
	__u32 phase;
	__u8 strict;
	__u8 killed;
	__u8 origins_unknown;
	struct code_range ranges[MAX_RANGES];
};

struct thread_state {
	__u32 process;
	__u32 previous;
	__u32 interrupted;
	__u32 handlers;
	/* The supervisor is holding the current call, and has judged it. */
	__u32 held;
	__u32 unused;
};

struct call {
	__u64 ip;
	__u64 args[6];
	__u32 nr;
	__u32 foreign;
};

struct violation {
	struct call call;
	__u32 tid;
	__u32 phase;
	__u32 previous;
	__u32 verdict;
};

struct filter_settings {
	/* The inode of the supervisor's PID namespace, or 0 for the initial one. */
	__u32 pid_namespace;
	__u32 audit;
};

#endif
