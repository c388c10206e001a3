"""syslace's own commands, run on a server as an operator would run them."""

import contextlib
import json
import os
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from syslace.base.errors import SyslaceError
from syslace.eval.harness.instance import Instance, expect
from syslace.eval.harness.network import enter_private_network
from syslace.eval.harness.server import Server
from syslace.eval.harness.workdir import Workdir
from syslace.eval.results.failure import Failure
from syslace.eval.results.report import Report
from syslace.policy.files.profile_file import load_profile
from syslace.policy.profile import Profile, Program
from syslace.runtime.backends import BACKENDS
from syslace.runtime.launch.probe import probe_backend
from syslace.runtime.options import EBPF, SECCOMP
from syslace.tracer.record.procfs import status_field

__all__ = [
    "LOG_NAME",
    "SYSLACE",
    "Learned",
    "check_ebpf_link",
    "check_log",
    "confined",
    "enforced",
    "learn_server",
    "logged_violations",
    "read_log",
    "server_program",
    "trace_server",
    "under_filter",
    "wait_for_filters",
    "working_backends",
]

SYSLACE = (sys.executable, "-P", "-m", "syslace.cli")
LOG_NAME = "violations.log"


class Learned(NamedTuple):
    """A profile that `syslace learn` made.

    `program` is the server's own, and `seconds` leaves out the workload's time.
    """

    path: Path
    program: Program
    seconds: float


def server_program(server: Server, profile: Profile) -> Program:
    for program in profile.programs:
        if program.path == os.path.realpath(server.program):
            return program
    raise SyslaceError(
        f"the profile does not cover {server.program}; name its server with --server"
    )


def learn_server(server: Server, path: Path, *options: str) -> Learned:
    """Learn a profile from the server's benchmark alone."""
    enter_private_network()
    workload = f"touch began && {server.benchmark} >benchmark.log && touch ended"
    with server.prepared() as (workdir, command):
        start = time.monotonic()
        learn = ("learn", "--force", "-o", str(path.absolute()), "--workload", workload, *options)
        workdir.tool(*SYSLACE, *learn, "--", *command)
        loaded = (workdir / "ended").stat().st_mtime - (workdir / "began").stat().st_mtime
        seconds = time.monotonic() - start - loaded
    return Learned(path.absolute(), server_program(server, load_profile(path)), seconds)


@contextlib.contextmanager
def trace_server(server: Server, *options: str) -> Iterator[Workdir]:
    """A work folder whose file `trace` shows the server under its benchmark."""
    enter_private_network()
    with server.prepared() as (workdir, command):
        workload = f"{server.benchmark} >benchmark.log"
        workdir.tool(
            *SYSLACE, "trace", "-o", "trace", "--workload", workload, *options, "--", *command
        )
        yield workdir


def working_backends(report: Report) -> list[str]:
    working = []
    for backend in (SECCOMP, EBPF):
        try:
            probe_backend(backend)
            working.append(backend)
        except SyslaceError as error:
            report.skip(f"the {backend} back end", str(error))
    return working


@contextlib.contextmanager
def confined(
    server: Server, workdir: Workdir, command: Sequence[str], profile: Path, *options: str
) -> Iterator[Instance]:
    """Run the server under `syslace run`, with its violations logged in the work folder."""
    (workdir / LOG_NAME).unlink(missing_ok=True)
    run = (*SYSLACE, "run", str(profile), "--log", LOG_NAME, *options, "--")
    with server.running(workdir, command, run) as instance:
        yield instance


@contextlib.contextmanager
def enforced(
    server: Server, workdir: Workdir, command: Sequence[str], profile: Path, *options: str
) -> Iterator[Instance]:
    """As `confined`, but once start-up is over, and any violation is a Failure."""
    try:
        with confined(server, workdir, command, profile, *options) as instance:
            wait_for_filters(instance)
            yield instance
    finally:
        # A violation is the cause of whatever else went wrong, so it is what gets reported.
        check_log(workdir)


def under_filter(program: Path) -> list[str]:
    """The words to put before a command, to run it under that Seccomp-eBPF object."""
    return [*SYSLACE, "run", f"--filter={program}", "--"]


def check_log(workdir: Workdir) -> None:
    """Raise Failure if a violation was logged."""
    if violations := logged_violations(workdir):
        raise Failure(f"violation: {violations[0]}")


def logged_violations(workdir: Workdir) -> list[dict[str, Any]]:
    return [e for e in read_log(workdir / LOG_NAME) if e["rule"] not in ("unseen", "refusal")]


def read_log(path: Path) -> list[dict[str, Any]]:
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [json.loads(line) for line in lines]


def check_ebpf_link(supervisor: int, backend: str) -> None:
    """Raise Failure unless the supervisor has a BPF link exactly if the back end is `ebpf`."""
    targets = map(os.path.realpath, Path(f"/proc/{supervisor}/fd").iterdir())
    holds_link = any("bpf_link" in target.replace("-", "_") for target in targets)
    expect(holds_link, BACKENDS[backend].attaches_to_tracepoint, "looking for the eBPF filter")


def wait_for_filters(instance: Instance) -> None:
    """Wait until every process has passed a trigger, which gives it a filter."""
    ours = status_field(os.getpid(), "Seccomp_filters")
    if ours is None:
        raise Failure("this kernel does not say how many filters a process has; use Linux 5.9")
    instance.wait_until(
        lambda: all(status_field(pid, "Seccomp_filters") != ours for pid in instance.processes),
        "every process to leave start-up",
    )
