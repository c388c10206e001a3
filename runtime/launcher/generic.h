/* Loads the generic Seccomp-eBPF filter, and the path finder that runs before it, with the plan in their maps. */
#ifndef SYSLACE_GENERIC_H
#define SYSLACE_GENERIC_H

#include "handoff.h"

/* The only maps that stay open. */
struct open_maps {
	int files, announced, notices, lost_notices;
};

struct open_maps generic_load(struct programs *programs);

#endif
