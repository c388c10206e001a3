/* A call whose number comes from a table and arithmetic, and one whose number is the user's. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define KEY 0x55

__attribute__((noipa)) long from_table(unsigned int choice)
{
	static const unsigned char hidden[] = { SYS_getsid ^ KEY, SYS_getpgrp ^ KEY };

	return syscall(hidden[choice & 1] ^ KEY, 0) < 0;
}

#ifdef FROM_USER
__attribute__((noipa)) long from_user(const char *text)
{
	return syscall(atol(text)) < 0;
}
#endif

int main(int argc, char **argv)
{
#ifdef FROM_USER
	return argc > 1 ? from_user(argv[1]) : 0;
#else
	(void)argv;
	return from_table(argc);
#endif
}
