// SPDX-License-Identifier: GPL-2.0-only
/*
 * path_calls STEP...: makes calls on paths, and prints a line for each step.
 *
 *   creat PATH, open PATH, openat2 PATH, rename FROM TO, chmod PATH, fchmod PATH:
 *     prints "done", or the error's name.
 *   race TRIES: opens the file "a" or "b" that many times, while a thread keeps changing which.
 *     Each file holds its own name. Prints how often it read each, and how often it was refused.
 */
#define _GNU_SOURCE 1
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static volatile char changing[] = "a";
static volatile int is_racing;

static void *rewrite(void *unused)
{
	while (is_racing)
		changing[0] ^= 'a' ^ 'b';
	return unused;
}

static void race(int tries)
{
	int opened[2] = {}, refused = 0;
	pthread_t thread;

	is_racing = 1;
	if (pthread_create(&thread, NULL, rewrite, NULL))
		errx(1, "cannot start a thread");
	while (tries--) {
		int fd = open((const char *)changing, O_RDONLY);
		char name;

		if (fd < 0 && errno == EPERM)
			refused++;
		else if (fd < 0 || read(fd, &name, 1) != 1 || close(fd))
			err(1, "cannot read");
		else
			opened[name == 'b']++;
	}
	is_racing = 0;
	pthread_join(thread, NULL);
	printf("%d %d %d\n", opened[0], opened[1], refused);
}

static long call(const char *name, const char *path, const char *other)
{
	if (!strcmp(name, "creat"))
		return creat(path, 0644);
	if (!strcmp(name, "open"))
		return open(path, O_RDONLY);
	if (!strcmp(name, "openat2"))
		return syscall(SYS_openat2, AT_FDCWD, path, &(struct open_how){}, sizeof(struct open_how));
	if (!strcmp(name, "rename"))
		return rename(path, other);
	if (!strcmp(name, "chmod"))
		return chmod(path, 0600);
	if (!strcmp(name, "fchmod"))
		return fchmod(open(path, O_RDONLY), 0600);
	errx(2, "no such step: %s", name);
}

int main(int argc, char **argv)
{
	setlinebuf(stdout);
	for (int step = 1; step < argc; step++) {
		char *name = strtok(argv[step], " "), *path = strtok(NULL, " ");

		if (!strcmp(name, "race"))
			race(atoi(path));
		else
			puts(call(name, path, strtok(NULL, " ")) < 0 ? strerrorname_np(errno) : "done");
	}
}
