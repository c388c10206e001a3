/* Starts the command's process, which waits to be traced before it execs. */
#ifndef SYSLACE_LAUNCH_H
#define SYSLACE_LAUNCH_H

#include <sys/types.h>

/* Leaves the caller with no inherited descriptor but standard error. */
pid_t launch_prepare(const char *path, char **argv);
void launch_release(pid_t pid);

#endif
