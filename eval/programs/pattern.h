/*
 * A pattern program makes the calls of a row in the paper's Table 2, harmlessly, and prints "happened"
 * or "did not happen". It touches only its own memory and files in the current folder.
 */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PAGE 4096
#define WRONG_USAGE 2
#define UNAVAILABLE 3

static inline void require(bool condition, const char *what)
{
	if (!condition) {
		perror(what);
		exit(UNAVAILABLE);
	}
}

static inline int conclude(bool happened)
{
	return puts(happened ? "happened" : "did not happen") < 0;
}
