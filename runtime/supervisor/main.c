/* The supervisor: runs a command under a plan. `syslace run` becomes this program. */
#include <stdlib.h>

#include "backend.h"
#include "calls.h"
#include "events.h"
#include "launch.h"
#include "message.h"
#include "notify.h"
#include "plan.h"
#include "ranges.h"
#include "report.h"
#include "signals.h"

int main(int argc, char **argv)
{
	int signal_fd, status;
	pid_t command;

	if (argc < 4)
		die("usage: supervisor PLAN_FD PATH ARGV...; start it through 'syslace run'");
	plan_load(atoi(argv[1]));
	notify_name_socket();
	/* First, so that the command inherits no descriptor, limit or signal mask of ours. */
	command = launch_prepare(argv[2], argv + 3);
	signal_fd = signals_open();
	notify_open_socket();
	report_open();
	ranges_init();
	backend_open(calls_on_detection);
	launch_release(command);
	status = events_supervise(command, signal_fd);
	backend_close();
	return status;
}
