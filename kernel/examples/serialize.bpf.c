// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Keeps pairs of calls from running at the same time. The map starts empty; a privileged process
 * adds a pair later, as two entries, one in each direction.
 */
#include "seccomp_filter.h"

#define TIMEOUT_MS 2000

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 64);
	__type(key, __u32);
	__type(value, __u32);
} partners SEC(".maps");

SEC("seccomp")
int serialize(const struct seccomp_data *call)
{
	__u32 nr = call->nr;
	__u32 *partner = bpf_map_lookup_elem(&partners, &nr);

	if (is_foreign(call))
		return SECCOMP_FAIL(ENOSYS);
	if (partner && bpf_wait_syscall(nr, *partner, TIMEOUT_MS))
		return SECCOMP_FAIL(EINVAL);
	return SECCOMP_RET_ALLOW;
}
