/* The supervisor: runs a command under a plan. `syslace run` becomes this program. */
#include <stdlib.h>

#include "backend.h"
#include "calls.h"
#include "events.h"
#include "launch.h"
#include "log.h"
#include "message.h"
#include "notify.h"
#include "plan.h"
#include "ranges.h"
#include "report.h"
#include "rules.h"
#include "signals.h"
#include "statistics.h"

int main(int argc, char **argv)
{
	int signal_fd, status;
	pid_t command;

	if (argc < 4)
		die("usage: supervisor PLAN_FD PATH ARGV...; start it through 'syslace run'");
	plan_load(atoi(argv[1]));
	launch_reserve_standard_descriptors();
	/* While /dev/stdout and the like still name what the user meant. */
	log_open();
	statistics_open();
	notify_listen();
	/* Early, so that the command inherits no limit or signal mask of ours. */
	command = launch_prepare(argv[2], argv + 3);
	signal_fd = signals_open();
	ranges_init();
	rules_init();
	backend_open(calls_on_detection);
	launch_release(command);
	status = events_supervise(command, signal_fd);
	backend_close();
	report_close();
	statistics_write();
	return status;
}
