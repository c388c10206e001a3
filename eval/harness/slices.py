"""Loads several servers in short turns, so that a change in the machine's speed hits all alike.

Each server has its own copy of the load tool, which is stopped outside its turns. So the tool's
figures are for a fraction of the time, and are scaled by it.
"""

import contextlib
import itertools
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from syslace.eval.harness.cores import SERVER
from syslace.eval.harness.instance import Instance
from syslace.eval.harness.loads import Load
from syslace.eval.harness.workdir import last_line, tool_environment
from syslace.eval.results.failure import Failure
from syslace.eval.results.ratios import rotated
from syslace.eval.results.report import Row
from syslace.tracer.record.procfs import threads_of

__all__ = ["Target", "load_in_turns"]

_SLICE = 0.02
# A tool's threads share its turn, so that grows with them. But a long turn lets drift in again.
_FOR_EACH_THREAD = 0.001
# A tool that is still there this long after its time is taken to hang.
_OVERTIME = 120
_OUTPUT = "load.out"


class Target(NamedTuple):
    """A running server, and how to enter its network namespace."""

    instance: Instance
    enter: Callable[[], None]


def load_in_turns(targets: Sequence[Target], load: Load, seconds: int) -> list[Row]:
    """A sample for each target, which is loaded for about so many seconds."""
    if load.saturates:
        return _load(targets, load, seconds * len(targets))
    # Few of its requests would span a stop, and those would decide the mean latency.
    return [sample for target in targets for sample in _load([target], load, seconds)]


@dataclass
class _Tool:
    """A running load tool. Its own clock runs from `began` for `seconds`, or until it ends."""

    process: subprocess.Popen[bytes]
    seconds: int
    turn: float
    began: float | None = None
    # How much of that time has passed, and how much of it was in the tool's turns.
    elapsed: float = 0
    own: float = 0

    def take_turn(self, is_alone: bool) -> None:
        start = time.monotonic()
        self.began = self.began or start
        is_running = self.process.poll() is None
        self.send(signal.SIGCONT)
        time.sleep(self.turn)
        if not is_alone:
            self.send(signal.SIGSTOP)
            _wait_until_idle()
        if is_running:
            self.elapsed = min(time.monotonic() - self.began, self.seconds)
            self.own += max(self.began + self.elapsed - start, 0)

    def send(self, number: signal.Signals) -> None:
        # Until it is reaped, its group's ID is ours.
        if self.process.returncode is None:
            os.killpg(self.process.pid, number)


def _load(targets: Sequence[Target], load: Load, seconds: int) -> list[Row]:
    before = [target.instance.processor_seconds() for target in targets]
    with contextlib.ExitStack() as stack:
        tools = [stack.enter_context(_stopped(target, load, seconds)) for target in targets]
        with _ahead_of_the_tools():
            _take_turns(tools, seconds)
    # The processes that served the tool's connections must be reaped to be counted.
    time.sleep(0.05)
    samples: list[Row] = []
    for (instance, _), tool, earlier in zip(targets, tools, before, strict=True):
        output = (instance.workdir / _OUTPUT).read_text(errors="replace")
        if status := tool.process.returncode:
            raise Failure(f"{load.name} exited with status {status} ({last_line(output)})")
        if not tool.own:
            raise Failure(f"{load.name} was over before its first turn; give a longer load")
        (throughput, milliseconds), share = load.read(output), tool.own / tool.elapsed
        busy = (instance.processor_seconds() - earlier) / tool.own / len(SERVER)
        samples.append(
            {
                "tool": load.name,
                "throughput": throughput and throughput / share,
                "milliseconds": milliseconds and milliseconds * share,
                "server_busy": round(busy, 4),
            }
        )
    return samples


@contextlib.contextmanager
def _stopped(target: Target, load: Load, seconds: int) -> Iterator[_Tool]:
    target.enter()
    with (
        (target.instance.workdir / _OUTPUT).open("wb") as output,
        subprocess.Popen(
            load.command(seconds),
            cwd=target.instance.workdir.folder,
            env=tool_environment(),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            process_group=0,
        ) as process,
    ):
        tool = _Tool(process, seconds, _SLICE + load.threads * _FOR_EACH_THREAD)
        try:
            # What it does before its clock begins is no part of any turn.
            with _ahead_of_the_tools():
                while process.poll() is None and len(threads_of(process.pid)) <= load.threads:
                    time.sleep(_SLICE / 20)
                    tool.began = time.monotonic()
                tool.send(signal.SIGSTOP)
            yield tool
        finally:
            tool.send(signal.SIGKILL)


@contextlib.contextmanager
def _ahead_of_the_tools() -> Iterator[None]:
    """A tool with many threads would keep us from ending its turn. Only root can prevent that."""
    with contextlib.suppress(PermissionError):
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    try:
        yield
    finally:
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))


def _take_turns(tools: Sequence[_Tool], seconds: int) -> None:
    deadline = time.monotonic() + seconds + _OVERTIME
    for cycle in itertools.count():
        # One that has ended keeps its turn, so that the others' shares stay the same.
        for tool in rotated(tools, cycle):
            tool.take_turn(is_alone=len(tools) == 1)
        if all(tool.process.poll() is not None for tool in tools):
            return
        if time.monotonic() > deadline:
            raise Failure(f"the load did not end within {seconds + _OVERTIME} s")


def _wait_until_idle() -> None:
    """A server's last answers belong to its own turn, or a slow one would slow the next."""
    deadline = time.monotonic() + _SLICE
    # The fourth field begins with the number of runnable tasks, of which this process is one.
    while time.monotonic() < deadline and " 1/" not in Path("/proc/loadavg").read_text():
        time.sleep(_SLICE / 100)
