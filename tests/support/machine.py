"""The only reasons for which a test may skip."""

import os

import pytest


def require_root():
    if os.geteuid() != 0:
        pytest.skip("needs root")


def require_ebpf():
    require_root()
    if not os.path.exists("/sys/kernel/btf/vmlinux"):
        pytest.skip("the kernel has no BTF")
