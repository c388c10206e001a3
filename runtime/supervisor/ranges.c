#include "ranges.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "message.h"
#include "plan.h"

#define DELETED " (deleted)"

struct found {
	struct code_range ranges[MAX_RANGES];
	int count;
	bool overflowed;
};

static struct stat *originals;

void ranges_init(void)
{
	originals = allocate(plan.file_paths.count, sizeof(*originals));
	for (size_t file = 0; file < plan.file_paths.count; file++)
		if (plan_file_path(file)[0] == '/')
			stat(plan_file_path(file), &originals[file]);
}

static bool names_file(const char *path, __u32 file)
{
	size_t length = strlen(plan_file_path(file));

	return !strncmp(path, plan_file_path(file), length) &&
	       (!path[length] || !strcmp(path + length, DELETED));
}

/* Whether the mapped `inode` holds other contents than the file did when the run began. */
static bool is_replacement(__u32 file, ino_t inode)
{
	const struct stat *then = &originals[file];
	struct stat now;

	if (!then->st_ino || stat(plan_file_path(file), &now))
		return false;
	if (now.st_ino != then->st_ino)
		return inode != then->st_ino;
	return now.st_size != then->st_size || now.st_mtime != then->st_mtime;
}

__u32 ranges_identify(const char *path, dev_t device, ino_t inode)
{
	for (size_t file = 0; inode && file < plan.file_paths.count; file++)
		if (originals[file].st_dev == device && originals[file].st_ino == inode)
			return file;
	/* On overlay and btrfs mounts, /proc gives another device than stat does. */
	for (size_t file = 0; file < plan.file_paths.count; file++)
		if (names_file(path, file))
			return file;
	return NO_FILE;
}

static void add_line(struct found *found, char *line)
{
	unsigned long start, end, offset, inode;
	unsigned int major, minor;
	struct code_range *last = found->count ? &found->ranges[found->count - 1] : NULL;
	char access[5];
	int path;
	__u32 file;

	line[strcspn(line, "\n")] = '\0';
	if (sscanf(line, "%lx-%lx %4s %lx %x:%x %lu %n", &start, &end, access, &offset, &major, &minor,
		   &inode, &path) != 7 || access[2] != 'x')
		return;
	file = ranges_identify(line + path, makedev(major, minor), inode);
	if (file == NO_FILE)
		return;
	if (is_replacement(file, inode)) {
		SAY_ONCE("warning: %s was replaced while the command ran, so its origins and triggers "
			 "are not enforced in new processes; restart the command", plan_file_path(file));
		file = ANY_FILE;
	}
	if (last && last->file == file && last->bias == start - offset && last->start + last->size == start)
		last->size += end - start;
	else if (found->count < MAX_RANGES)
		found->ranges[found->count++] = (struct code_range){ start, start - offset, end - start, file };
	else
		found->overflowed = true;
}

static bool read_maps(const struct task *task, struct found *found)
{
	char *line = NULL, path[64];
	size_t capacity = 0;
	bool has_lines = false;
	FILE *maps;

	/* By thread, since the leader may have exited. */
	snprintf(path, sizeof(path), "/proc/%d/maps", task->tid);
	maps = fopen(path, "re");
	if (!maps && !lseek(task->process->maps_fd, 0, SEEK_SET))
		maps = fdopen(fcntl(task->process->maps_fd, F_DUPFD_CLOEXEC, 0), "r");
	if (!maps)
		return false;
	for (; getline(&line, &capacity, maps) > 0; has_lines = true)
		add_line(found, line);
	free(line);
	fclose(maps);
	return has_lines;
}

static bool contains(const struct code_range *ranges, int count, const struct code_range *range)
{
	for (int i = 0; i < count; i++)
		if (!memcmp(&ranges[i], range, sizeof(*range)))
			return true;
	return false;
}

/* Other threads are being judged meanwhile, so a range that stays is never touched. */
static bool publish(struct code_range *ranges, const struct found *found)
{
	bool complete = !found->overflowed;

	for (int i = 0, vacant = 0; i < found->count; i++) {
		const struct code_range *range = &found->ranges[i];

		if (contains(ranges, MAX_RANGES, range))
			continue;
		while (vacant < MAX_RANGES && ranges[vacant].size)
			vacant++;
		if (vacant == MAX_RANGES) {
			complete = false;
			break;
		}
		ranges[vacant] = (struct code_range){ range->start, range->bias, 0, range->file };
		__atomic_store_n(&ranges[vacant].size, range->size, __ATOMIC_RELEASE);
	}
	for (int i = 0; i < MAX_RANGES; i++)
		if (!contains(found->ranges, found->count, &ranges[i]))
			ranges[i].size = 0;
	return complete;
}

bool ranges_refresh(struct task *task)
{
	struct process *process = task->process;
	struct found found = {};

	if (!read_maps(task, &found))
		return false;
	process->version++;
	if (!publish(process->state->ranges, &found)) {
		SAY_ONCE("warning: process %d maps over %d files that make system calls, "
			 "so origins are not enforced in it", process->pid, MAX_RANGES);
		process->state->origins_unknown = true;
	}
	return true;
}

__u64 ranges_address(const struct process_state *process, __u32 file, __u32 offset)
{
	for (const struct code_range *range = process->ranges; range < process->ranges + MAX_RANGES; range++)
		if (range->file == file && range->bias + offset - range->start < range->size)
			return range->bias + offset;
	return 0;
}

const struct code_range *ranges_holding(const struct process_state *process, __u64 address)
{
	for (const struct code_range *range = process->ranges; range < process->ranges + MAX_RANGES; range++)
		if (address - range->start < range->size)
			return range;
	return NULL;
}
