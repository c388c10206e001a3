// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Refuses mkdir with EROFS, in a second program. */
#include "seccomp_filter.h"

SEC("seccomp")
int refuse(void)
{
	return SECCOMP_FAIL(EROFS);
}

struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__array(values, int(void));
} programs SEC(".maps") = { .values = { refuse } };

SEC("seccomp")
int filter(struct seccomp_data *call)
{
	if (call->nr != __NR_mkdir)
		return SECCOMP_RET_ALLOW;
	bpf_tail_call(call, &programs, 0);
	return SECCOMP_FAIL(EPERM);
}
