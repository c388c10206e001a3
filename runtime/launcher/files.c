#include "files.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "plan.h"
#include "ranges.h"

static int files;

/* The inode is 0 if the file is missing. */
static struct file_key key_now(__u32 file)
{
	struct stat status;

	if (plan_file_path(file)[0] != '/')
		return VDSO_KEY;
	return stat(plan_file_path(file), &status) ? (struct file_key){} : (struct file_key){ status.st_ino, status.st_dev };
}

/* If the map is full, the filter asks again. */
static struct known_file teach(struct file_key key, __u32 file)
{
	struct known_file known = { ranges_check_age(file, key.inode), plan_first_phase_of(file) };

	/* While it is open, no other file can get its inode. */
	if (!bpf_map_update_elem(files, &key, &known, BPF_NOEXIST))
		open(plan_file_path(file), O_PATH | O_CLOEXEC);
	else
		bpf_map_update_elem(files, &key, &known, BPF_EXIST);
	return known;
}

void files_open(int map)
{
	files = map;
	for (__u32 file = 0; file < plan.file_paths.count; file++) {
		struct file_key key = key_now(file);

		if (key.device)
			teach(key, file);
	}
}

struct known_file files_recognize(struct file_key key, const char *path)
{
	__u32 file = ranges_identify(path, key.device, key.inode);

	/* A process that is not dumpable shows no path. */
	for (__u32 other = 0; file == NO_FILE && other < plan.file_paths.count; other++) {
		struct file_key now = key_now(other);

		if (now.inode == key.inode && now.device == key.device)
			file = other;
	}
	return file == NO_FILE ? (struct known_file){ NO_FILE, NO_PHASE } : teach(key, file);
}
