"""Finds out whether a tracer works here."""

import subprocess

from syslace.policy.errors import SyslaceError
from syslace.tracer.session import find_strace
from syslace.tracer.strace_lines import OPTIONS

__all__ = ["TRACERS", "probe_tracer"]

TRACERS = ("strace", "bcc")


def probe_tracer(tracer: str) -> None:
    """Raise SyslaceError, with the cause and the remedy, unless the tracer works."""
    if tracer == "bcc":
        raise SyslaceError("the bcc tracer is not part of this version; use --tracer strace")
    strace = find_strace()
    trial = subprocess.run([strace, *OPTIONS, strace, "-V"], capture_output=True, errors="replace")
    if trial.returncode:
        cause = trial.stderr.strip().rpartition("\n")[2]
        raise SyslaceError(
            f"strace cannot trace here ({cause}); stop any debugger, "
            "and check that kernel.yama.ptrace_scope is 0 or 1"
        )
