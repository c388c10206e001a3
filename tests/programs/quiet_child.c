/* A child's exit, whose signal is ignored, must not end the parent's wait. */
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

int main(void)
{
	int poller = epoll_create1(0), timer = timerfd_create(CLOCK_MONOTONIC, 0);
	struct epoll_event event = { .events = EPOLLIN };

	epoll_ctl(poller, EPOLL_CTL_ADD, timer, &event);
	timerfd_settime(timer, 0, &(struct itimerspec){ .it_value = { 0, 300000000 } }, NULL);
	if (!fork())
		_exit(usleep(100000));
	return epoll_wait(poller, &event, 1, -1) != 1;
}
