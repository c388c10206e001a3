/*
 * A server that takes one-letter requests from a FIFO, and detaches if given an argument. Start-up
 * calls getsid and serving calls mkdir; the file `early` and the request `s` swap them.
 */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

__attribute__((noipa)) void starting_only(void)
{
	getsid(0);
}

/* An offset in disguise, so that analysis sees nothing take the function. */
__asm__(".section .rodata\noffset: .long starting_only - . + 0x40000000\n.text");
extern const int offset;

__attribute__((noipa)) int wait_for(int fd, int milliseconds)
{
	return poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, milliseconds);
}

__attribute__((noipa)) void serve(int requests)
{
	char request;

	while (wait_for(requests, -1) > 0 && read(requests, &request, 1) == 1 && request != 'q') {
		if (request == 'm')
			mkdir("made-while-serving", 0755);
		if (request == 's')
			((void (*)(void))((const char *)&offset + offset - 0x40000000))();
	}
}

int main(int argc, char **argv)
{
	int requests = open("requests", O_RDWR);

	(void)argv;
	if (requests < 0)
		return 2;
	if (argc > 1 && fork())
		return 0;
	/* Start-up waits too, as one that loads data does. */
	wait_for(-1, 1);
	starting_only();
	if (!access("early", F_OK))
		mkdir("made-early", 0755);
	serve(requests);
	puts("server: finished");
	return 0;
}
