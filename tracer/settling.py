"""Decides when a traced tree has finished starting, and notes where each process then waits."""

import os
import time

from syslace.policy.syscalls import INPUT_WAITS, NAMES, OTHER_WAITS, SLEEPS
from syslace.policy.trace import Mapping, Snapshot, Wait
from syslace.tracer.recorder import Recorder
from syslace.tracer.strace_lines import Call, Line

__all__ = ["Settling"]

_WAITS = INPUT_WAITS | SLEEPS | OTHER_WAITS

# Seconds without anything new: if the tree waits for input; if it just waits; if it never does.
_QUIET_WHEN_SERVING, _QUIET_WHEN_WAITING, _QUIET_WHEN_BUSY = 0.4, 2.5, 10.0
_STACK_BYTES = 1 << 20


class Settling:
    """Timers keep an idle server calling, so quiet means that it does nothing new."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._novelty, self._quiet_since = -1, time.monotonic()

    def check(self, unfinished: Line | None) -> bool:
        """`unfinished` is the line that strace has begun. True once the tree has settled."""
        recorder = self._recorder
        if recorder.trace.settled is not None:
            return True
        if recorder.novelty != self._novelty or not recorder.trace.images:
            self._novelty, self._quiet_since = recorder.novelty, time.monotonic()
        quiet = time.monotonic() - self._quiet_since
        if quiet < _QUIET_WHEN_SERVING or not recorder.tasks:
            return False
        pending = {tid: task.pending.name for tid, task in recorder.tasks.items() if task.pending}
        if unfinished and isinstance(unfinished.event, Call) and unfinished.event.result is None:
            pending[unfinished.tid] = unfinished.event.name
        main_calls = {pending.get(process.pid) for process in recorder.processes}
        if not main_calls <= _WAITS:
            needed = _QUIET_WHEN_BUSY
        elif INPUT_WAITS.isdisjoint(pending.values()) or main_calls & SLEEPS:
            needed = _QUIET_WHEN_WAITING
        else:
            needed = _QUIET_WHEN_SERVING
        return quiet >= needed and self._note_waits(pending, insist=quiet < _QUIET_WHEN_BUSY)

    def _note_waits(self, pending: dict[int, str], insist: bool) -> bool:
        recorder, waits = self._recorder, {}
        serving = {
            task.process for tid, task in recorder.tasks.items() if pending.get(tid) in INPUT_WAITS
        }
        for process in recorder.processes:
            call = pending.get(process.pid)
            if call not in _WAITS or process.image is None:
                continue
            try:
                snapshot = _take_snapshot(process.pid, call)
                if snapshot is None and insist:
                    return False
            except OSError:
                # It has dropped privileges that we would need, so only the call is known.
                snapshot = None
            waits[process.image] = Wait(call, process in serving, snapshot)
        for image, wait in waits.items():
            image.wait = wait
        recorder.trace.settled = time.time()
        return True


def _take_snapshot(pid: int, call: str) -> Snapshot | None:
    """None if the thread has moved on."""
    before = _read(pid, "syscall")
    number, *registers = before.split()
    if not number.isdigit() or NAMES.get(int(number)) != call:
        return None
    stack_pointer, instruction_pointer = registers[-2:]
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        stack = os.pread(memory.fileno(), _STACK_BYTES, int(stack_pointer, 16))
    mappings = []
    for line in _read(pid, "maps").splitlines():
        extent, access, offset, *rest = line.split(maxsplit=5)
        if "x" in access and len(rest) == 3:
            start, end = (int(address, 16) for address in extent.split("-"))
            mappings.append(Mapping(start, end, rest[2], int(offset, 16)))
    if _read(pid, "syscall") != before:
        return None
    return Snapshot(int(instruction_pointer, 16), int(stack_pointer, 16), stack, tuple(mappings))


def _read(pid: int, name: str) -> str:
    with open(f"/proc/{pid}/{name}", "rb") as stream:
        return os.fsdecode(stream.read())
