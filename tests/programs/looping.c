/*
 * A server of one-letter requests from a FIFO, whose argument says how it waits for them. Start-up
 * makes the folder `state`, and the request `m` makes `made`. PEELED has the loop's first round apart,
 * as a compiler may leave it, and OTHER has nothing left of the usual loop.
 */
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

static struct pollfd requests = { .events = POLLIN };

static void handle(int fd)
{
	char request;

	if (read(fd, &request, 1) != 1 || request == 'q')
		exit(0);
	if (request == 'm')
		mkdir("made", 0755);
}

static void by_select(void)
{
	for (fd_set set;;) {
		FD_ZERO(&set);
		FD_SET(requests.fd, &set);
		if (select(requests.fd + 1, &set, NULL, NULL, &(struct timeval){ .tv_usec = 50000 }) > 0)
			handle(requests.fd);
	}
}

static void by_accept(void)
{
	struct sockaddr_un address = { AF_UNIX, "socket" };
	int listener = socket(AF_UNIX, SOCK_STREAM, 0);

	if (bind(listener, (void *)&address, sizeof(address)) || listen(listener, 4))
		exit(2);
	for (;;)
		handle(accept(listener, NULL, NULL));
}

static void by_datagram(void)
{
	struct sockaddr_un address = { AF_UNIX, "socket" };
	int own = socket(AF_UNIX, SOCK_DGRAM, 0);
	char request;

	if (bind(own, (void *)&address, sizeof(address)))
		exit(2);
	while (recv(own, &request, 1, MSG_PEEK) > 0)
		handle(own);
}

static void by_poll(void)
{
#ifdef OTHER
	by_select();
#endif
#ifdef PEELED
	if (poll(&requests, 1, -1) > 0)
		handle(requests.fd);
#endif
	for (;;)
		if (poll(&requests, 1, -1) > 0)
			handle(requests.fd);
}

static void serve(const char *how)
{
	if (strstr(how, "select"))
		by_select();
	if (strstr(how, "accept"))
		by_accept();
	if (strstr(how, "datagram"))
		by_datagram();
	by_poll();
}

int main(int argc, char **argv)
{
	const char *how = argv[argc - 1];
	int ends[2];

	requests.fd = open("requests", O_RDWR);
	/* Nothing comes on that pipe. */
	if (pipe(ends) || poll(&(struct pollfd){ ends[0], POLLIN, 0 }, 1, strstr(how, "slow") ? 2500 : 0))
		return 2;
	mkdir("state", 0755);
	/* The first worker serves as usual, and the second starts under the master. */
	for (int round = 0; strstr(how, "workers") && round < 2; round++) {
		if (!fork())
			serve(round ? how : "");
		wait(NULL);
		mkdir(round ? "finished" : "replaced", 0755);
	}
	if (!strstr(how, "workers"))
		serve(how);
	return 0;
}
