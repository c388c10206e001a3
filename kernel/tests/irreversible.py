"""Collected only by name, in a guest whose process 1 runs under examples/serialize.bpf.c."""

import errno
import os
import subprocess
import time
from pathlib import Path

import pytest

from support.guest import BUILT, NOBODY, run

PAUSE, GETPRIORITY = "34", "140"


def test_filter_on_init_serializes_all_users():
    assert "Seccomp_filters:\t1" in Path("/proc/1/status").read_text()
    assert "Operation not permitted" in run(BUILT / "add_pair", PAUSE, GETPRIORITY, **NOBODY).stderr
    run(BUILT / "add_pair", PAUSE, GETPRIORITY, check=True)

    with subprocess.Popen(["perl", "-e", f"syscall {PAUSE}"], **NOBODY) as holder:
        try:
            while Path(f"/proc/{holder.pid}/syscall").read_text().split()[0] != PAUSE:
                time.sleep(0.1)
            with pytest.raises(OSError, match=os.strerror(errno.ETIMEDOUT)):
                os.getpriority(os.PRIO_PROCESS, 0)
        finally:
            holder.kill()
    assert os.getpriority(os.PRIO_PROCESS, 0) == 0


def test_strictest_yama_scope_forbids_reads_even_to_root():
    command = BUILT / "with_filter", BUILT / "deny_path.bpf.o", "/bin/busybox", "cat", "/etc/group"
    assert run(*command).stdout.startswith("root")
    Path("/proc/sys/kernel/yama/ptrace_scope").write_text("3")
    result = run(*command)
    assert result.stdout == ""
    assert "Operation not permitted" in result.stderr
