/* Preloaded into the supervisor, to stand in for a kernel that skips the filter or has a full map. */
#include <dlfcn.h>
#include <errno.h>
#include <linux/bpf.h>
#include <stdlib.h>
#include <unistd.h>

int bpf_obj_get_info_by_fd(int fd, void *info, __u32 *size)
{
	int (*real)(int, void *, __u32 *) = dlsym(RTLD_NEXT, "bpf_obj_get_info_by_fd");
	int failed = real(fd, info, size);
	static int skips;

	if (getenv("SKIPS") && *size == sizeof(struct bpf_prog_info))
		((struct bpf_prog_info *)info)->recursion_misses = ++skips;
	return failed;
}

/* The map is full once the file exists. */
int bpf_map_update_elem(int fd, const void *key, const void *value, __u64 flags)
{
	int (*real)(int, const void *, const void *, __u64) = dlsym(RTLD_NEXT, "bpf_map_update_elem");

	return access("full", F_OK) ? real(fd, key, value, flags) : -(errno = E2BIG);
}
