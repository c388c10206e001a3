/* Does what its first argument says. Analysis cannot tell which call `raw` makes. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char **words;

/* raw NUMBER ARGUMENT..., where an argument is a number or a path. Prints the errno. */
static void *raw(void *unused)
{
	long values[4] = {};

	for (int i = 0; i < 4 && words[i]; i++)
		values[i] = words[i][0] == '/' ? (long)words[i] : (long)strtoull(words[i], NULL, 0);
	printf("%d\n", syscall(values[0], values[1], values[2], values[3]) < 0 ? errno : 0);
	return unused;
}

static void *check_access(void *unused)
{
	printf("%d\n", faccessat(AT_FDCWD, "/", R_OK, AT_EACCESS) ? errno : 0);
	return unused;
}

int main(int count, char **arguments)
{
	pthread_t thread;

	if (count < 2)
		return puts("hello") < 0;
	words = arguments + 2;
	if (pthread_create(&thread, NULL, strcmp(arguments[1], "raw") ? check_access : raw, NULL))
		return 1;
	return pthread_join(thread, NULL);
}
