"""What the machine has. A lack of it is the only reason for which a test may skip."""

import ctypes
import os

import pytest


def require_root():
    if os.geteuid() != 0:
        pytest.skip("needs root")


def require_ebpf():
    require_root()
    if not os.path.exists("/sys/kernel/btf/vmlinux"):
        pytest.skip("the kernel has no BTF")


def has_bpf_object(kind, number):
    """`kind` is map, prog or link."""
    fd = getattr(ctypes.CDLL("libbpf.so.1"), f"bpf_{kind}_get_fd_by_id")(int(number))
    if fd >= 0:
        os.close(fd)
    return fd >= 0


def require_vsyscall_page():
    with open("/proc/self/maps") as maps:
        if "[vsyscall]" not in maps.read():
            pytest.skip("the kernel has no vsyscall page")
