"""Reads the strace logs that users already have: one file, the files of -ff, or a -c summary."""

import heapq
import itertools
import logging
import re
from collections import Counter
from collections.abc import Iterator, Mapping

from syslace.policy.errors import SyslaceError
from syslace.policy.syscalls import NUMBERS, SPAWN
from syslace.policy.text import open_text
from syslace.policy.trace import MILESTONES, UNNAMED, Activity, Record, Step, Trace
from syslace.tracer.log_waits import LogWaits
from syslace.tracer.recorder import Process, Recorder
from syslace.tracer.strace_lines import Call, Line, Superseded
from syslace.tracer.strace_paths import Resolver
from syslace.tracer.strace_reader import StraceReader
from syslace.tracer.strace_stream import bounded_lines, strace_lines

__all__ = ["read_strace_log", "read_strace_logs_by_task"]

_LOG = logging.getLogger("syslace")
_COLUMN = r"(?:% time|seconds|usecs/call|calls|errors|syscall|shortest|longest)"
_SUMMARY_HEADING = re.compile(rf"{_COLUMN}(?: +{_COLUMN})+$")
_SUMMARY_ROW = re.compile(r"[\d., ]*?(?:(?<![\d.,])([a-z_]\w*))[\d., ]*", re.ASCII)
_OTHER_ENTRY = "System call usage summary for"
_DAY = 24 * 3600


def read_strace_log(path: str, texts: Iterator[str], resolve: Resolver) -> Trace:
    log = _Log(resolve)
    for line in strace_lines(log.noting_summary(texts)):
        log.reader.feed(line)
    return log.finish(path)


def read_strace_logs_by_task(name: str, paths: Mapping[int, str], resolve: Resolver) -> Trace:
    """`paths` has the file of each task. Each is opened when the log shows the task's start."""
    log, unread = _Log(resolve), dict(paths)
    heads: list[tuple[float, int, Line, Iterator[Line]]] = []
    serial = itertools.count()

    def push(lines: Iterator[Line], earlier: float, rank: int) -> None:
        if line := next(lines, None):
            heapq.heappush(heads, (_seconds(line.time, earlier), rank, line, lines))

    def start(tid: int) -> None:
        if tid in unread:
            push(_lines_of(unread.pop(tid), tid), now, next(serial))

    now, log.reader.on_spawn = 0.0, start
    children = {child for tid, path in paths.items() for child in _children(path, tid)}
    for tid in sorted(paths, key=lambda tid: (tid in children, tid)):
        start(tid)
        while heads:
            now, rank, line, lines = heapq.heappop(heads)
            # A thread's exec ends in its leader's file, so that must wait for the thread's own.
            by_tid = line.event.by_tid if isinstance(line.event, Superseded) else None
            if by_tid in unread and by_tid and line.tid:
                log.reader.claim_thread(by_tid, line.tid)
            if later := by_tid and [time for time, _, head, _ in heads if head.tid == by_tid]:
                heapq.heappush(heads, (later[0], next(serial), line, lines))
                continue
            log.reader.is_in_order = now > 0 and "." in (line.time or "")
            log.reader.feed(line)
            push(lines, now, rank)
    return log.finish(name)


def _lines_of(path: str, tid: int) -> Iterator[Line]:
    with open_text(path, "trace") as stream:
        yield from (line._replace(tid=tid) for line in strace_lines(bounded_lines(stream)))


def _children(path: str, tid: int) -> Iterator[int | None]:
    for line in _lines_of(path, tid):
        if isinstance(line.event, Call) and line.event.name in SPAWN and line.event.result:
            yield line.event.result.value


def _seconds(time: str | None, earlier: float) -> float:
    """0 for a line with no time of day."""
    if time is None or ":" not in time:
        return float(time) if time and float(time) > _DAY else 0
    hours, minutes, seconds = map(float, time.split(":"))
    of_day = hours * 3600 + minutes * 60 + seconds
    return of_day + _DAY * round((earlier - of_day) / _DAY) if earlier else of_day + _DAY


class _Log:
    def __init__(self, resolve: Resolver) -> None:
        self._recorder, self._resolve = Recorder(), resolve
        self._waits = LogWaits(self._recorder)
        self._recorder.on_image_end = self._waits.on_image_end
        self.reader = StraceReader(self._recorder, "", resolve, self._find_program)
        self.reader.on_event = self._waits.on_event
        self._summary: dict[str, int] = {}

    def _find_program(self, process: Process, path: str | None) -> str:
        return self._resolve(path) if path else process.program or UNNAMED

    def noting_summary(self, texts: Iterator[str]) -> Iterator[str]:
        columns: list[str] = []
        for text in texts:
            if (heading := _SUMMARY_HEADING.search(text[-200:])) and not self._summary:
                columns = re.findall(_COLUMN, heading[0])
            elif text.startswith(_OTHER_ENTRY):
                columns = []
            elif columns and (row := _SUMMARY_ROW.fullmatch(text[:200])) and row[1] in NUMBERS:
                calls = dict(zip(columns, text.split(), strict=False)).get("calls", "")
                self._summary[row[1]] = int(calls) if calls.isdecimal() else 1
            else:
                yield text

    def finish(self, name: str) -> Trace:
        self.reader.finish()
        self._waits.on_log_end(self.reader.pending)
        trace = self._recorder.trace
        # -C gives both the calls and their summary.
        if is_summary := len(self._summary) > 2 * len(trace.counts):
            trace = _from_summary(self._summary)
        if not trace.counts:
            raise SyslaceError(
                f"{name} shows no system call; give a trace from 'syslace trace', "
                "an strace log, or the --log of 'syslace run'"
            )
        self._note_lacks(name, trace, is_summary)
        return trace

    def _note_lacks(self, name: str, trace: Trace, is_summary: bool) -> None:
        steps = [step for activity in trace.programs.values() for step in activity.steps]
        lacks = []
        if all(step.origin is None for step in steps):
            lacks.append("origins")
        is_whole = any(activity.shows_start for activity in trace.programs.values())
        if is_summary or not is_whole:
            lacks.append("the order of calls")
            trace.programs = {path: _unordered(a) for path, a in trace.programs.items()}
        if lacks:
            _LOG.info(f"{name} lacks {' and '.join(lacks)}, which analysis supplies")
        if not is_whole:
            _LOG.warning(
                f"{name} is not of a whole run, so it gives no start-up set, and may lack plug-ins "
                "and child programs; name those with --library and --exec"
            )
        if not self.reader.follows_children and not is_summary and SPAWN & {*trace.counts}:
            _LOG.warning(f"{name} lacks the threads and children that it started; use strace -f")


def _from_summary(counts: dict[str, int]) -> Trace:
    trace = Trace()
    trace.counts.update(counts)
    # One exec is strace's own, of the command.
    trace.counts -= Counter(execve=1)
    for name in trace.counts:
        # It may have come before any trigger but itself, and is not known to have come after one.
        record = Record(MILESTONES[name], MILESTONES[name])
        trace.activity(UNNAMED).add(Step(None, name, None, None), record)
    return trace


def _unordered(activity: Activity) -> Activity:
    unordered = Activity({}, activity.files, activity.waits, activity.signals, is_ordered=False)
    for step, record in activity.steps.items():
        unordered.add(step._replace(previous=None), record)
    return unordered
