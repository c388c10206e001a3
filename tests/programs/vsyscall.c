/*
 * Calls each entry of the vsyscall page before and after getsid, which can end start-up, and prints what
 * came of it. Given an argument, it then asks for the time from memory that no profile knows.
 */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE 0xffffffffff600000ul

/* So that analysis cannot see the addresses. */
static volatile unsigned long flipped_page = ~PAGE;

static void call_each_entry(void)
{
	for (int entry = 0; entry < 3; entry++) {
		long (*function)(void *, void *) = (void *)(~flipped_page + 0x400 * entry);
		long answer[2] = { -1, -1 }, result = function(answer, NULL);

		puts(answer[0] != -1 ? "ok" : result == -EPERM ? "EPERM" : "failed");
		fflush(stdout);
	}
}

int main(int argc, char **argv)
{
	/* mov $SYS_time, %eax; xor %edi, %edi; syscall; ret */
	static const char code[] = "\xb8\xc9\0\0\0\x31\xff\x0f\x05\xc3";
	long (*elsewhere)(void) = mmap(NULL, 1, PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	(void)argv;
	memcpy(elsewhere, code, sizeof(code));
	call_each_entry();
	getsid(0);
	call_each_entry();
	getppid();
	if (argc > 1 && elsewhere() > 0)
		puts("elsewhere");
	return 0;
}
