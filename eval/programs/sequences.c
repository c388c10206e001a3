/* Makes calls that its profile allows, in an order that it does not. */
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "pattern.h"

static char page[PAGE] __attribute__((aligned(PAGE)));

static __attribute__((noipa)) void open_socket(void)
{
	socket(AF_UNIX, SOCK_STREAM, 0);
}

static __attribute__((noipa)) void start_again(void)
{
	execl("/proc/self/exe", "sequences", "started", NULL);
}

static __attribute__((noipa)) void make_executable(void)
{
	mprotect(page, PAGE, PROT_READ | PROT_EXEC);
}

/* So each call is in the profile, with its origin and arguments. Only the order is not. */
static void in_order(void)
{
	open_socket();
	getppid();
	make_executable();
	start_again();
}

/* Tries twice, as code that meets an error might. */
static __attribute__((used)) void out_of_order(bool execs)
{
	open_socket();
	for (int i = 0; i < 2; i++)
		execs ? start_again() : make_executable();
}

/* Stands in for injected code: the offset is in disguise, so analysis sees no way to get there. */
__asm__(".pushsection .rodata\noffset: .long out_of_order - . + 0x40000000\n.popsection");
extern const int offset;

static bool page_is_executable(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	unsigned long start;
	char access[5];

	while (maps && fscanf(maps, "%lx-%*x %4s%*[^\n]", &start, access) == 2)
		if (start == (unsigned long)page)
			return access[2] == 'x';
	return false;
}

static int sequence(bool execs)
{
	((void (*)(bool))((const char *)&offset + offset - 0x40000000))(execs);
	return conclude(page_is_executable());
}

int main(int argc, char **argv)
{
	const char *name = argc == 2 ? argv[1] : "";

	if (!strcmp(name, "socket-execve") || !strcmp(name, "socket-mprotect"))
		return sequence(!strcmp(name, "socket-execve"));
	if (!strcmp(name, "started"))
		return conclude(true);
	if (!strcmp(name, "in-order"))
		in_order();
	return WRONG_USAGE;
}
