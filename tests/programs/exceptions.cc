// Calls that only a destructor, a handler and a virtual function make.
#include <stdexcept>
#include <unistd.h>

struct Guard {
	~Guard() { getpgrp(); }
};

struct Job {
	virtual void run() = 0;
};

struct Failing : Job {
	void run() override
	{
		Guard guard;
		getppid();
		throw std::runtime_error("expected");
	}
};

int main()
{
	Failing failing;
	Job *volatile job = &failing;

	try {
		job->run();
	} catch (const std::exception &) {
		return getsid(0) < 0;
	}
	return 1;
}
