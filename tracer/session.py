"""Runs a command under strace, with an optional workload, until the whole tree has ended."""

import contextlib
import logging
import os
import select
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from types import FrameType

from syslace.policy.commands import find_command, original_environment
from syslace.policy.errors import SyslaceError
from syslace.policy.trace import Trace
from syslace.tracer.recorder import Recorder
from syslace.tracer.settling import Settling
from syslace.tracer.strace_lines import OPTIONS, parse_line

__all__ = ["find_strace", "trace_command"]

_LOG = logging.getLogger("syslace")

_TICK = 0.03
_SECONDS_TO_STOP = 10
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_PASSED_ON = (signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2, signal.SIGWINCH)


def find_strace() -> str:
    strace = shutil.which("strace")
    if strace is None:
        raise SyslaceError("strace is not installed; run: apt-get install strace")
    return strace


def trace_command(command: Sequence[str], workload: str | None = None) -> Trace:
    find_command(command[0])
    with tempfile.TemporaryDirectory(prefix="syslace-") as folder:
        # A pipe, so that a long run fills no disk.
        pipe = os.path.join(folder, "log")
        os.mkfifo(pipe)
        with open(os.open(pipe, os.O_RDWR | os.O_NONBLOCK), "rb", buffering=0) as log:
            session = _Session(log.fileno(), workload)
            with _handling_signals(session.on_signal):
                return session.run(
                    [find_strace(), *OPTIONS, "-I", "never", "-o", pipe, "--", *command]
                )


@contextlib.contextmanager
def _handling_signals(handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    numbers = (
        _STOP_SIGNALS + _PASSED_ON if threading.current_thread() is threading.main_thread() else ()
    )
    handled = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
    previous = {number: signal.signal(number, handler) for number in handled}
    try:
        yield
    finally:
        for number, old in previous.items():
            signal.signal(number, old)


class _Session:
    def __init__(self, log: int, workload: str | None) -> None:
        self._log, self._workload_command = log, workload
        self._recorder = Recorder(os.getcwd())
        self._settling = Settling(self._recorder)
        self._partial = b""
        self._workload: subprocess.Popen[bytes] | None = None
        self._interrupted = False
        self._kill_at: float | None = None
        self._killing = False

    def on_signal(self, number: int, _frame: FrameType | None) -> None:
        if number in _STOP_SIGNALS:
            self._interrupted = True
        else:
            self._signal_main(number)

    def run(self, arguments: list[str]) -> Trace:
        # Descriptors that the user passed on stay open for the command.
        strace = subprocess.Popen(arguments, env=original_environment(), close_fds=False)
        try:
            while strace.poll() is None:
                self._read()
                self._steer()
            while self._read(timeout=0):
                pass
            self._finish_workload()
        finally:
            self._clean_up(strace)
        self._check_outcome(strace.returncode)
        return self._recorder.trace

    def _read(self, timeout: float = _TICK) -> bool:
        if not select.select([self._log], [], [], timeout)[0]:
            return False
        *lines, self._partial = (self._partial + os.read(self._log, 1 << 20)).split(b"\n")
        for text in lines:
            if line := parse_line(os.fsdecode(text)):
                self._recorder.feed(line)
        return True

    def _steer(self) -> None:
        if self._kill_at is not None:
            if time.monotonic() > self._kill_at:
                if not self._killing:
                    _LOG.warning(
                        f"the command ignored SIGTERM for {_SECONDS_TO_STOP} s, so it is killed"
                    )
                self._killing = True
                self._kill_tree()
        elif self._interrupted or (self._workload and self._workload.poll() is not None):
            self._kill_at = time.monotonic() + _SECONDS_TO_STOP
            self._signal_main(signal.SIGTERM)
        elif self._settling.check(parse_line(os.fsdecode(self._partial))):
            self._start_workload()

    def _start_workload(self) -> None:
        if self._workload_command is not None and self._workload is None:
            self._workload = subprocess.Popen(
                self._workload_command,
                shell=True,
                stdin=subprocess.DEVNULL,
                env=original_environment(),
                start_new_session=True,
            )

    def _signal_main(self, number: int) -> None:
        """The first process, or those that it left behind if it has detached."""
        living = self._recorder.processes
        first = self._recorder.first
        heads = [first] if first in living else [p for p in living if p.parent not in living]
        for process in filter(None, heads):
            with contextlib.suppress(ProcessLookupError):
                os.kill(process.pid, number)

    def _kill_tree(self) -> None:
        for pid in [
            *(process.pid for process in self._recorder.processes),
            *self._recorder.unclaimed,
        ]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def _finish_workload(self) -> None:
        """A workload may stop the server itself, and take a moment longer to end."""
        if self._workload is not None and not self._interrupted:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._workload.wait(_SECONDS_TO_STOP)

    def _clean_up(self, strace: subprocess.Popen[bytes]) -> None:
        if self._workload is not None and self._workload.poll() is None:
            os.killpg(self._workload.pid, signal.SIGKILL)
            self._workload.wait()
        deadline = time.monotonic() + _SECONDS_TO_STOP
        while strace.poll() is None and time.monotonic() < deadline:
            self._kill_tree()
            self._read()
        strace.kill()
        strace.wait()

    def _check_outcome(self, status: int) -> None:
        ending = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
        if not self._recorder.trace.images:
            raise SyslaceError(
                "strace could not start the command; check that it runs, and see 'syslace doctor'"
            )
        if self._workload_command is None:
            if status and not self._interrupted:
                _LOG.warning(f"the command {ending}, so the trace may lack part of its work")
        elif self._interrupted:
            raise SyslaceError("interrupted before the workload ended, so nothing was learned")
        elif self._workload is None:
            raise SyslaceError(
                f"the command {ending} before it waited for work, so the workload never ran; "
                "check that the command starts and stays up"
            )
        elif self._workload.returncode:
            raise SyslaceError(
                f"the workload failed with status {self._workload.returncode}, so nothing was "
                "learned; check that it succeeds against the running command"
            )
