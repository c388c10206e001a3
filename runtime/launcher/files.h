/* The filter knows a file by its inode. This tells it which of the plan's files each inode is. */
#ifndef SYSLACE_FILES_H
#define SYSLACE_FILES_H

#include "seccomp_state.h"

void files_open(int map);
/* For an inode that the filter does not know, or that does not fit. `path` is what /proc calls it, or empty. */
struct known_file files_recognize(struct file_key key, const char *path);

#endif
