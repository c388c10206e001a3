// SPDX-License-Identifier: GPL-2.0-only
/* add_pair NUMBER NUMBER: adds a pair to the one running filter of examples/serialize.bpf.c. */
#include <bpf/bpf.h>
#include <err.h>
#include <stdlib.h>
#include <string.h>

static int find_partners(void)
{
	__u32 id = 0;

	while (!bpf_map_get_next_id(id, &id)) {
		struct bpf_map_info info = {};
		__u32 size = sizeof(info);
		int fd = bpf_map_get_fd_by_id(id);

		if (!bpf_obj_get_info_by_fd(fd, &info, &size) && !strcmp(info.name, "partners"))
			return fd;
	}
	err(1, "cannot find the map");
}

int main(int argc, char **argv)
{
	__u32 first, second;
	int map;

	if (argc != 3)
		errx(2, "usage: add_pair NUMBER NUMBER");
	first = atoi(argv[1]);
	second = atoi(argv[2]);
	map = find_partners();
	if (bpf_map_update_elem(map, &first, &second, BPF_ANY) ||
	    bpf_map_update_elem(map, &second, &first, BPF_ANY))
		err(1, "cannot add the pair");
	return 0;
}
