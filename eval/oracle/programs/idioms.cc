// Ways in which C++ reaches code. Each leads to a call that nothing else here makes.
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <functional>
#include <future>
#include <iostream>
#include <memory>
#include <sstream>
#include <stdexcept>
#include <thread>
#include <variant>
#include <vector>

namespace {

volatile int zero;

struct Reader {
	virtual ~Reader() { getpgrp(); }
	virtual int read() = 0;
	virtual int seek() { return getsid(0); }
};

struct Writer {
	virtual ~Writer() = default;
	virtual int write() { return fsync(-1); }
};

// The second base is reached through a thunk, and through a second part of the vtable.
struct File : Reader, virtual Writer {
	int read() override { return getpgid(0); }
	int write() override { return fdatasync(-1); }
	int lock() { return flock(-1, LOCK_UN); }
};

struct Pipe : Reader {
	int read() override { return getppid(); }
};

struct Guard {
	~Guard() { umask(022); }
};

struct Fault : std::exception {
	~Fault() override { getegid(); }
	const char *what() const noexcept override { return fchdir(-1) ? "fault" : ""; }
};

struct AtStart {
	AtStart() { getgroups(0, nullptr); }
	~AtStart() { fchmod(-1, 0); }
} at_start;

thread_local struct PerThread {
	int uses = 0;
	~PerThread() { getpriority(PRIO_PROCESS, 0); }
} per_thread;

__attribute__((noinline)) std::unique_ptr<Reader> open_reader(int kind)
{
	if (kind)
		return std::make_unique<File>();
	return std::make_unique<Pipe>();
}

#ifndef ONLY_OWN_CLASSES
[[noreturn]] __attribute__((noinline)) void fail()
{
	Guard guard;

	throw Fault();
}

void with_exceptions()
{
	try {
		try {
			fail();
		} catch (const std::exception &) {
			std::throw_with_nested(std::runtime_error("outer"));
		}
	} catch (const std::runtime_error &outer) {
		try {
			std::rethrow_if_nested(outer);
		} catch (const std::exception &inner) {
			std::cout << inner.what() << std::endl;
		}
	}
}

void with_the_library()
{
	std::vector<std::function<int()>> jobs = { getuid, [] { return rmdir("/nonexistent/a"); } };
	std::variant<int, std::string> either = std::string("text");
	std::ostringstream text;

	for (auto &job : jobs)
		text << job() << 1.5 << dynamic_cast<Writer *>(open_reader(zero + 1).get());
	std::visit([&](auto &value) { text << value; }, either);
	with_exceptions();
	std::thread([] { per_thread.uses++; }).join();
	try {
		std::async(std::launch::async, fail).get();
	} catch (const Fault &) {
		std::cout << text.str() << std::endl;
	}
}
#else
// With another layout of vtables, the program cannot use the classes of the system's library.
void with_the_library()
{
}
#endif

} // namespace

extern "C" int idioms()
{
	int (File::*volatile method)() = &File::lock;

	for (int kind = zero; kind < 2; kind++) {
		auto reader = open_reader(kind);

		reader->read();
		reader->seek();
		if (kind) {
			Writer *volatile writer = static_cast<File *>(reader.get());

			writer->write();
			(static_cast<File &>(*reader).*method)();
		}
	}
	with_the_library();
	return 0;
}
