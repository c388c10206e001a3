/* Makes the folder `before`, announces the end of start-up as argv[1] says, and makes `after`. */
#include <errno.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <unistd.h>

#define TEXT(text) text, sizeof(text) - 1

static int connect_to_manager(void)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	const char *name = getenv("NOTIFY_SOCKET") ?: "";
	int fd = socket(AF_UNIX, SOCK_DGRAM, 0);

	strncpy(address.sun_path, name, sizeof(address.sun_path) - 1);
	if (name[0] == '@')
		address.sun_path[0] = '\0';
	return connect(fd, (void *)&address, offsetof(struct sockaddr_un, sun_path) + strlen(name)) ? -1 : fd;
}

static int announce(const char *way, int fd)
{
	struct iovec pieces[] = { { TEXT("STATUS=up\nREA") }, { TEXT("DY=1\nMAINPID=1") } };

	if (!strcmp(way, "marker"))
		return syscall(0x5ace) < 0 && errno == ENOSYS;
	if (!strcmp(way, "write"))
		return write(fd, TEXT("READY=1")) > 0;
	if (!strcmp(way, "send"))
		return send(fd, TEXT("READY=1\n"), 0) > 0;
	return sendmsg(fd, &(struct msghdr){ .msg_iov = pieces, .msg_iovlen = 2 }, 0) > 0;
}

int main(int argc, char **argv)
{
	int fd = connect_to_manager();

	/* None of these ends start-up. */
	if (argc < 2 || write(STDOUT_FILENO, TEXT("READY=1\n")) < 0)
		return 2;
	send(fd, TEXT("STATUS=not READY=1\nREADY=10"), 0);
	if (mkdir("before", 0755) || !announce(argv[1], fd))
		return 3;
	return mkdir("after", 0755);
}
