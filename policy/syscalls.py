"""The x86-64 syscall table, and the groups of calls that the kernel's behaviour sets apart."""

from pathlib import Path

__all__ = [
    "ALWAYS_ALLOWED",
    "ALWAYS_ENOSYS",
    "ARCHITECTURE",
    "CONSTRAINABLE",
    "DANGEROUS",
    "EXEC",
    "IMPLIED",
    "IMPLIED_IN_GO",
    "INPUT_WAITS",
    "IO_URING",
    "MARKER_NUMBER",
    "NAMES",
    "NEWER_FORMS",
    "NUMBERS",
    "OTHER_WAITS",
    "PROT_EXEC",
    "RESTARTED_BY_KERNEL",
    "SLEEPS",
    "SPAWN",
    "VDSO_FALLBACKS",
]

ARCHITECTURE = "x86_64"


def _read_table() -> dict[int, str]:
    lines = Path(__file__).with_name(f"{ARCHITECTURE}.txt").read_text().splitlines()
    rows = (line.split() for line in lines if not line.startswith("#"))
    return {int(number): name for number, name in rows}


def _group(names: str) -> frozenset[str]:
    return frozenset(names.split())


NAMES = _read_table()
NUMBERS = {name: number for number, name in NAMES.items()}

PROT_EXEC = 0x4

# The dummy call with which a program says that start-up is over. Every kernel answers ENOSYS.
MARKER_NUMBER = 0x5ACE

EXEC = _group("execve execveat")
SPAWN = _group("clone clone3 fork vfork")
IO_URING = _group("io_uring_setup io_uring_enter io_uring_register")

# Another tool's probes make these from kernel trampolines. They fail from anywhere else.
ALWAYS_ALLOWED = _group("uretprobe uprobe")

# Ring operations bypass every filter. clone3 keeps its flags in memory, where a filter cannot
# see that the child asks to go unsupervised.
ALWAYS_ENOSYS = IO_URING | {"clone3"}

# Libraries try the key first, and fall back to one of the values after ENOSYS.
NEWER_FORMS = {
    "clone3": _group("clone"),
    "close_range": _group("close"),
    "epoll_pwait2": _group("epoll_pwait epoll_wait"),
    "faccessat2": _group("faccessat access"),
    "fchmodat2": _group("fchmodat"),
    "openat2": _group("openat"),
    "preadv2": _group("preadv"),
    "pwritev2": _group("pwritev"),
    "renameat2": _group("renameat"),
    "statx": _group("newfstatat"),
}

# After a stop, the kernel resumes these with restart_syscall from the same instruction.
RESTARTED_BY_KERNEL = _group("clock_nanosleep futex futex_wait nanosleep poll")

# The vDSO makes the real call when it cannot answer, which depends on the host's clock source.
VDSO_FALLBACKS = _group("clock_getres clock_gettime getcpu getrandom gettimeofday time")

# These come and go with timing, so a trace that lacks them proves nothing.
IMPLIED = (VDSO_FALLBACKS - {"getrandom"}) | _group(
    "brk clock_nanosleep exit exit_group futex madvise mmap mprotect mremap munmap nanosleep "
    "restart_syscall rt_sigreturn sched_yield"
)

# Go preempts a goroutine with a signal whenever it happens to run for long.
IMPLIED_IN_GO = _group("getpid tgkill")

# Where a process rests: for requests, for time to pass, or for something else.
INPUT_WAITS = _group(
    "accept accept4 epoll_pwait epoll_pwait2 epoll_wait io_uring_enter mq_timedreceive msgrcv poll "
    "ppoll pselect6 recvfrom recvmmsg recvmsg select"
)
SLEEPS = _group("clock_nanosleep nanosleep")
OTHER_WAITS = _group(
    "futex pause read readv restart_syscall rt_sigsuspend rt_sigtimedwait semop semtimedop wait4 "
    "waitid"
)

DANGEROUS = EXEC | _group(
    "bpf chroot delete_module finit_module fsconfig fsmount fsopen fspick init_module "
    "kexec_file_load kexec_load mount mount_setattr move_mount open_tree open_tree_attr pivot_root "
    "process_vm_writev ptrace setns umount2 unshare"
)

# Call to (argument index, bits that count). The kernel reads 32 bits of each.
CONSTRAINABLE = {
    "clone": (0, 0xFFFFFFFF),
    "fcntl": (1, 0xFFFFFFFF),
    "ioctl": (1, 0xFFFFFFFF),
    "mmap": (2, PROT_EXEC),
    "mprotect": (2, PROT_EXEC),
    "pkey_mprotect": (2, PROT_EXEC),
    "prctl": (0, 0xFFFFFFFF),
    "socket": (0, 0xFFFFFFFF),
    "socketpair": (0, 0xFFFFFFFF),
}
