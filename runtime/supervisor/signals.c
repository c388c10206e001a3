#include "signals.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "message.h"

/* For job control, the supervisor stops once it and the command have both had a stop signal. */
static bool asked_to_stop, command_stopped;

int signals_open(void)
{
	sigset_t all;
	int fd;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	signal(SIGCHLD, SIG_DFL);
	fd = signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC);
	if (fd < 0)
		die("cannot watch for signals: %m; raise the limit on open files");
	return fd;
}

static bool is_terminal_stop(int signal)
{
	return signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
}

static void follow_command(void)
{
	if (asked_to_stop && command_stopped) {
		asked_to_stop = command_stopped = false;
		raise(SIGSTOP);
	}
}

void signals_on_command_stop(int signal)
{
	command_stopped = is_terminal_stop(signal);
	follow_command();
}

static void send_to(const struct process *process, const struct signalfd_siginfo *info)
{
	/* A terminal signals our whole group, except that a hang-up goes to the session leader alone. */
	bool is_hangup = info->ssi_signo == SIGHUP && getsid(0) == getpid();

	if (info->ssi_code != SI_KERNEL || is_hangup || getpgid(process->pid) != getpgrp())
		kill(process->pid, info->ssi_signo);
}

void signals_forward(int fd, const struct process *command)
{
	struct signalfd_siginfo info;

	while (read(fd, &info, sizeof(info)) == sizeof(info)) {
		if (info.ssi_signo == SIGCHLD)
			continue;
		if (info.ssi_signo == SIGCONT || is_terminal_stop(info.ssi_signo))
			asked_to_stop = info.ssi_signo != SIGCONT;
		/* What the tree sends to its parent or its group must not come back to it. */
		if ((pid_t)info.ssi_pid != getpid() && !task_find(info.ssi_pid))
			for (const struct process *process = all_processes; process; process = process->next)
				if (command ? process == command : !process_has_living_parent(process))
					send_to(process, &info);
		follow_command();
	}
}
