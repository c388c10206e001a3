// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The verifier refuses this, since the look-up may give NULL. */
#include "seccomp_filter.h"

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32);
} answers SEC(".maps");

SEC("seccomp")
int filter(const struct seccomp_data *call)
{
	__u32 nr = call->nr;

	return *(__u32 *)bpf_map_lookup_elem(&answers, &nr);
}
