/*
 * Runs the few instructions that it reads from a file, as a stand-in for code that no analysis saw.
 * They get a text as their first argument, and the program's load address as their second.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE 4096

extern char __executable_start[];

__attribute__((noinline)) void first(void)
{
	getppid();
}

__attribute__((noinline)) void second(void)
{
	getuid();
}

__attribute__((noinline)) void third(void)
{
	getgid();
}

int main(int argc, char **argv)
{
	void *code = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int file = argc > 1 ? open(argv[1], O_RDONLY) : -1;

	if (file < 0 || read(file, code, PAGE) <= 0 || mprotect(code, PAGE, PROT_READ | PROT_EXEC)) {
		fputs("usage: visitor INSTRUCTIONS [TEXT]\n", stderr);
		return 2;
	}
	((void (*)(const char *, const char *))code)(argv[2], __executable_start);
	first();
	second();
	third();
	puts("visitor: finished");
	return 0;
}
