/* An argument that a callee overwrites, names for dlsym from a table, and a resolver's table. */
#include <dlfcn.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

static volatile int choice = 1;

static int first(void)
{
	return getppid();
}

static int second(void)
{
	return getsid(0);
}

static int third(void)
{
	return getegid();
}

static int (*resolve(void))(void)
{
	static int (*const table[])(void) = { first, second };

	return choice > 1 ? third : table[choice];
}

static int resolved(void) __attribute__((ifunc("resolve")));

int command_mask(void)
{
	return umask(0);
}

static int call_by_name(const char *name)
{
	return ((int (*)(void))dlsym(RTLD_DEFAULT, name))();
}

int main(void)
{
	static const char names[][16] = { "getuid", "getpgrp" };
	int family = AF_INET;
	char built[32];

	sscanf("1", "%d", &family);
	if (family < 0 || socket(family, SOCK_DGRAM, 0) < 0)
		return 1;
	alarm(0);
	resolved();
	call_by_name(names[choice]);
	snprintf(built, sizeof(built), "command_%s", choice ? "mask" : "none");
	call_by_name(built);
	return 0;
}
