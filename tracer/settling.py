"""Decides when a traced tree has finished starting, and notes where each process then waits."""

import time

from syslace.policy.syscalls import INPUT_WAITS, OTHER_WAITS, SLEEPS
from syslace.policy.trace import Wait
from syslace.tracer.procfs import processor_seconds, take_snapshot
from syslace.tracer.recorder import Recorder
from syslace.tracer.strace_lines import Call, Line

__all__ = ["Settling"]

_WAITS = INPUT_WAITS | SLEEPS | OTHER_WAITS

# Seconds with nothing new. The less a tree looks like a server, the longer it gets.
_IF_LISTENING, _IF_WAITING, _IF_SLEEPING, _AT_MOST = 0.4, 2.0, 10.0, 60.0
_BUSY_SHARE = 0.2


class Settling:
    """Timers keep an idle server calling, so quiet means that it does nothing new."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._novelty = -1
        self._quiet_since = self._idle_since = time.monotonic()
        self._work_before_idle = 0.0

    def check(self, unfinished: Line | None) -> bool:
        """`unfinished` is the line that strace has begun. True once the tree has settled."""
        recorder, now = self._recorder, time.monotonic()
        if recorder.trace.settled is not None:
            return True
        if recorder.novelty != self._novelty or not recorder.trace.images:
            self._novelty, self._quiet_since = recorder.novelty, now
            self._idle_since, self._work_before_idle = now, self._work()
        if now - self._quiet_since < _IF_LISTENING or not recorder.tasks:
            return False
        pending = {tid: task.pending.name for tid, task in recorder.tasks.items() if task.pending}
        if unfinished and isinstance(unfinished.event, Call) and unfinished.event.result is None:
            pending[unfinished.tid] = unfinished.event.name
        if now - self._quiet_since >= _AT_MOST:
            return self._note_waits(pending, insist=False)
        return self._has_rested(pending, now) and self._note_waits(pending, insist=True)

    def _work(self) -> float:
        return sum(processor_seconds(process.pid) for process in self._recorder.processes)

    def _has_rested(self, pending: dict[int, str], now: float) -> bool:
        main_calls = {pending.get(process.pid) for process in self._recorder.processes}
        if not main_calls <= _WAITS:
            return False
        sleeps = not SLEEPS.isdisjoint(main_calls)
        if not INPUT_WAITS.isdisjoint(pending.values()):
            is_plain_server = self._recorder.has_bound and not sleeps
            return now - self._quiet_since >= (_IF_LISTENING if is_plain_server else _IF_WAITING)
        idle = now - self._idle_since
        if idle < (_IF_SLEEPING if sleeps else _IF_WAITING):
            return False
        # A main thread may wait while other threads do the starting.
        if (work := self._work()) - self._work_before_idle > _BUSY_SHARE * idle:
            self._idle_since, self._work_before_idle = now, work
            return False
        return True

    def _note_waits(self, pending: dict[int, str], insist: bool) -> bool:
        """With `insist`, do nothing unless every main thread is caught asleep."""
        recorder, waits = self._recorder, {}
        tasks = recorder.tasks.items()
        serving = {task.process for tid, task in tasks if pending.get(tid) in INPUT_WAITS}
        for process in recorder.processes:
            call = pending.get(process.pid)
            if call not in _WAITS or process.image is None:
                continue
            try:
                if snapshot := take_snapshot(process.pid, call):
                    waits[process.image] = Wait(call, process in serving, snapshot)
                elif insist:
                    return False
            except OSError:
                # It has dropped privileges that we would need, so only the call is known.
                waits[process.image] = Wait(call, process in serving, None)
        for image, wait in waits.items():
            image.wait = wait
        recorder.trace.settled = time.time()
        return True
