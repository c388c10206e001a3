/* Forks with CLONE_UNTRACED, and says whether the child has a tracer. */
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	char line[256];
	int tracer = 0;
	FILE *status;

	(void)argv;
	if (argc > 1)
		getsid(0);
	if (syscall(SYS_clone, CLONE_UNTRACED | SIGCHLD, 0, 0, 0, 0))
		return wait(NULL) < 0;
	status = fopen("/proc/self/status", "r");
	while (fgets(line, sizeof(line), status))
		sscanf(line, "TracerPid: %d", &tracer);
	puts(tracer ? "traced" : "untraced");
	return 0;
}
