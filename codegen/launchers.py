"""What each launcher calls between installing the filter and the program's first instruction."""

from typing import NamedTuple

from syslace.policy.families import Selector
from syslace.policy.rules import Condition
from syslace.policy.syscalls import PROT_EXEC

__all__ = ["BUBBLEWRAP", "SYSTEMD", "Launcher", "container_runtime"]


class Launcher(NamedTuple):
    name: str
    calls: list[Selector]


def _plain(names: str) -> list[Selector]:
    return [Selector(name, ()) for name in names.split()]


_CLONE_THREAD, _CLONE_NAMESPACES = 0x00010000, 0x7E020000
# runc's filter binds all its threads, and Go may wake, preempt, grow or add one at any moment.
_GO_RUNTIME = [
    *_plain(
        "brk epoll_ctl epoll_pwait exit exit_group futex getpid gettid madvise munmap nanosleep "
        "restart_syscall rseq rt_sigprocmask rt_sigreturn sched_yield set_robust_list sigaltstack "
        "tgkill"
    ),
    *(Selector(name, (Condition(2, PROT_EXEC, 0),)) for name in ("mmap", "mprotect")),
    Selector("clone", (Condition(0, _CLONE_THREAD | _CLONE_NAMESPACES, _CLONE_THREAD),)),
]
# runc reopens its start FIFO through /proc, and both runtimes close their descriptors.
_STARTING = _plain(
    "close close_range execve fcntl fstat fstatfs getdents64 openat openat2 statx write"
)
# Without no_new_privs, the filter must go in while the runtime still has its capabilities.
_DROPPING_PRIVILEGE = _plain(
    "access capget capset chdir faccessat faccessat2 fchown getcwd getegid geteuid getgid getppid "
    "getuid newfstatat prctl pselect6 read rt_sigaction setgid setgroups setresgid setresuid setuid"
)

SYSTEMD = Launcher("systemd", _plain("brk close execve exit_group getpid mmap munmap write"))
# With --unshare-pid, its own init process runs under the filter too.
BUBBLEWRAP = Launcher("bubblewrap", _plain("close execve exit_group wait4 write"))


def container_runtime(no_new_privileges: bool) -> Launcher:
    dropping = [] if no_new_privileges else _DROPPING_PRIVILEGE
    return Launcher("runc and crun", [*_GO_RUNTIME, *_STARTING, *dropping])
