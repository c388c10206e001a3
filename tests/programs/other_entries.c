/* Makes getpid through the i386 and x32 entries, and then a call that is none. */
#include <unistd.h>

int main(void)
{
	long number = 20;

	__asm__ volatile("int $0x80" : "+a"(number) : : "r8", "r9", "r10", "r11", "memory");
	syscall(0x40000000 | 39);
	syscall(-1);
	return 0;
}
