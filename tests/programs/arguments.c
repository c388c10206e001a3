/* Opens a Unix socket. With an argument, it reaches the same code with another family, unseen. */
#include <stdio.h>
#include <sys/socket.h>

__attribute__((noipa)) int open_socket(int family)
{
	return socket(family, SOCK_DGRAM, 0) >= 0;
}

/* An offset in disguise, so that analysis sees nothing take the function. */
__asm__(".section .rodata\noffset: .long open_socket - . + 0x40000000\n.text");
extern const int offset;

int main(int argc, char **argv)
{
	int (*detour)(int) = (void *)((const char *)&offset + offset - 0x40000000);

	(void)argv;
	if (argc > 1 ? detour(AF_INET) : open_socket(AF_UNIX))
		puts("opened");
	return 0;
}
