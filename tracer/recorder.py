"""Folds strace's lines into a trace, following forks, threads, execs and mappings."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass, field, replace

from syslace.policy.commands import image_of
from syslace.policy.syscalls import CONSTRAINABLE, EXEC, NAMES, NUMBERS, PROT_EXEC, SPAWN
from syslace.policy.trace import Image, Mapping, Span, Step, Trace, origin_at
from syslace.tracer.strace_lines import Call, Exit, Line, Return, Signal, Superseded, unquote

__all__ = ["Process", "Recorder", "Task"]

_CLONE_THREAD = 0x10000
_SYSCALL_LENGTH = 2
_NUMBER = re.compile(r"0x[0-9a-f]+|\d+")
_QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"')
_DESCRIBED_FD = re.compile(r"<((?:[^>\\]|\\.)*)>")
_CLONE3_FLAGS = re.compile(r"flags=(0x[0-9a-f]+|\d+)")
_MMAP = re.compile(r"\w+, (\d+), (\w+), [^,]+, (.*), (\w+)$")
_OWN_DESCRIPTORS = ("/dev/fd/", "/proc/self/fd/")
_OWN_IMAGE = ("/proc/self/exe", "/proc/thread-self/exe")


@dataclass(eq=False)
class Process:
    """`image` is None until the first process has exec'd the command."""

    pid: int
    parent: "Process | None"
    folder: str
    image: Image | None = None
    mappings: list[Mapping] = field(default_factory=list)
    exiting: bool = False


@dataclass
class Task:
    process: Process
    previous: str | None = None
    pending: Call | None = None


class Recorder:
    def __init__(self, folder: str) -> None:
        self.trace = Trace()
        self.tasks: dict[int, Task] = {}
        self.first: Process | None = None
        # Rises whenever the tree does something that it has not done before.
        self.novelty = 0
        self.has_bound = False
        self._folder = folder
        self._known: set[tuple[str, str, object]] = set()
        # A child's first lines can come before its parent's result.
        self._early: defaultdict[int, list[Line]] = defaultdict(list)

    @property
    def processes(self) -> list[Process]:
        return list(dict.fromkeys(task.process for task in self.tasks.values()))

    @property
    def unclaimed(self) -> list[int]:
        return [tid for tid, lines in self._early.items() if not isinstance(lines[-1].event, Exit)]

    def feed(self, line: Line) -> None:
        if self.first is None:
            self.first = Process(line.tid, None, self._folder)
            self.tasks[line.tid] = Task(self.first)
        task, event = self.tasks.get(line.tid), line.event
        if task is None:
            self._early[line.tid].append(line)
        elif isinstance(event, Call):
            self._note_step(task, event, line.time)
            task.pending = event
            if event.result is not None:
                self._finish(task, event.result, line.time)
        elif isinstance(event, Return):
            self._finish(task, event, line.time)
        elif isinstance(event, Signal):
            # The log does not say whether a handler ran, so no order is inferred across a signal.
            task.previous = None
        elif isinstance(event, Superseded):
            self.tasks[line.tid] = self.tasks.pop(event.by_tid, task)
        else:
            del self.tasks[line.tid]

    def _note_step(self, task: Task, call: Call, time: float) -> None:
        image, name = task.process.image, _known_name(call.name)
        # strace can misread a thread that its process's exit is killing.
        if image is None or call.ip is None or task.process.exiting:
            return
        task.process.exiting = name == "exit_group"
        if name is None:
            self.trace.unknown_calls.add(call.name)
            return
        address = call.ip - _SYSCALL_LENGTH
        origin = origin_at(task.process.mappings, address) or address
        previous = None if name == "rt_sigreturn" else task.previous
        step = Step(previous, name, origin, _constrainable_argument(name, call.arguments))
        task.previous = None if name == "rt_sigreturn" else name
        if span := image.steps.get(step):
            span.last = time
            return
        image.steps[step] = Span(time, time)
        key = (image.program, name, origin if isinstance(origin, tuple) else None)
        self.novelty += key not in self._known
        self._known.add(key)
        self.has_bound |= name in ("bind", "listen")

    def _finish(self, task: Task, result: Return, time: float) -> None:
        call, task.pending = task.pending, None
        if call is None or result.value is None or result.value < 0:
            return
        process = task.process
        if call.name in SPAWN:
            self._spawn(task, call, result.value, time)
        elif call.name in EXEC:
            self._begin_image(process, _exec_target(process, call), time, forked=False)
            process.mappings = []
            task.previous = None
        elif call.name == "mmap":
            _note_mapping(process, call, result.value)
        elif call.name in ("chdir", "fchdir"):
            path = (_QUOTED if call.name == "chdir" else _DESCRIBED_FD).search(call.arguments)
            process.folder = os.path.join(process.folder, unquote(path[1]) if path else "")

    def _begin_image(self, process: Process, program: str, time: float, forked: bool) -> None:
        process.image = Image(program, process.image, forked, time)
        self.trace.images.append(process.image)

    def _spawn(self, task: Task, call: Call, tid: int, time: float) -> None:
        process = task.process
        flags = (_CLONE3_FLAGS if call.name == "clone3" else _NUMBER).search(call.arguments)
        if not (flags and _to_int(flags[flags.lastindex or 0]) & _CLONE_THREAD):
            process = replace(
                process, pid=tid, parent=process, mappings=list(process.mappings), exiting=False
            )
            if process.image is not None:
                self._begin_image(process, process.image.program, time, forked=True)
        self.tasks[tid] = Task(process, task.previous)
        for line in self._early.pop(tid, ()):
            self.feed(line)


def _to_int(text: str) -> int:
    number = _NUMBER.match(text)
    return 0 if number is None else int(number[0][:20], 16 if "x" in number[0] else 10)


def _known_name(name: str) -> str | None:
    if name.startswith("syscall_0x"):
        # strace is older than our table.
        return NAMES.get(_to_int(name.removeprefix("syscall_")))
    return name if name in NUMBERS else None


def _constrainable_argument(name: str, arguments: str) -> int | None:
    if name not in CONSTRAINABLE:
        return None
    index, mask = CONSTRAINABLE[name]
    words = arguments.split(", ")
    return _to_int(words[index]) & mask if index < len(words) else None


def _exec_target(process: Process, call: Call) -> str:
    quoted = _QUOTED.search(call.arguments)
    path, folder = unquote(quoted[1]) if quoted else "", process.folder
    if call.name == "execveat" and (fd := _DESCRIBED_FD.search(call.arguments.partition('"')[0])):
        folder = unquote(fd[1])
    if process.image is not None and path in (*_OWN_IMAGE, f"/proc/{process.pid}/exe"):
        return process.image.program
    if path.startswith(_OWN_DESCRIPTORS):
        # Those are the process's descriptors, not ours. This works for as long as it lives.
        return os.path.realpath(f"/proc/{process.pid}/exe")
    return image_of(os.path.join(folder, path) if path else folder)


def _note_mapping(process: Process, call: Call, start: int) -> None:
    fields = _MMAP.match(call.arguments)
    if fields is None or not _to_int(fields[2]) & PROT_EXEC:
        return
    end = start + _to_int(fields[1])
    process.mappings = [m for m in process.mappings if m.end <= start or end <= m.start]
    if (path := _DESCRIBED_FD.search(fields[3])) and process.image is not None:
        process.mappings.append(Mapping(start, end, unquote(path[1]), _to_int(fields[4])))
        if unquote(path[1]) not in process.image.files:
            process.image.files.append(unquote(path[1]))
