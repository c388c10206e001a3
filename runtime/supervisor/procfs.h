/* What /proc says of a thread's signals and of its process's memory. */
#ifndef SYSLACE_PROCFS_H
#define SYSLACE_PROCFS_H

#include "tree.h"

/* Executable memory. `path` is empty if it is anonymous, and lasts only for the visit. */
struct mapping {
	unsigned long start, end, offset;
	dev_t device;
	ino_t inode;
	const char *path;
};

/* Returns false if the maps cannot be read. */
bool procfs_for_each_mapping(const struct task *task, void (*visit)(const struct mapping *, void *),
			     void *context);
bool procfs_has_signal_pending(pid_t tid);
bool procfs_has_handler(pid_t tid, int signal);

#endif
