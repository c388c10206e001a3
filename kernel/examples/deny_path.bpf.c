// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Opens no path that starts with /etc/pass. It judges the string, not the file that it names. */
#include "seccomp_filter.h"

#define PREFIX "/etc/pass"

SEC("seccomp-sleepable")
int deny_path(const struct seccomp_data *call)
{
	char path[sizeof(PREFIX) - 1];
	long result;

	/* io_uring could open the file with no call for this filter to see. */
	if (is_foreign(call) || call->nr == __NR_io_uring_setup)
		return SECCOMP_FAIL(ENOSYS);
	if (call->nr == __NR_open || call->nr == __NR_creat)
		result = bpf_seccomp_read_arg(path, sizeof(path), 0);
	else if (call->nr == __NR_openat || call->nr == __NR_openat2)
		result = bpf_seccomp_read_arg(path, sizeof(path), 1);
	else
		return SECCOMP_RET_ALLOW;

	/* What could not be read may be readable a moment later, so the call must not go on. */
	if (result < 0)
		return SECCOMP_FAIL(-result);
#pragma unroll
	for (unsigned int i = 0; i < sizeof(path); i++)
		if (path[i] != PREFIX[i])
			return SECCOMP_RET_ALLOW;
	return SECCOMP_FAIL(EACCES);
}
