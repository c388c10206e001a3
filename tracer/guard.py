"""Ends a traced tree if syslace is killed, since it would run on unconfined and unwatched.

This file is also the guard's program. It imports nothing of syslace, so that it starts fast.
"""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator

__all__ = ["guarding"]


@contextlib.contextmanager
def guarding() -> Iterator[Callable[[Iterable[int]], None]]:
    """Gives a function that names all that is to be killed. A negative ID is a process group."""
    with subprocess.Popen(
        [sys.executable, "-I", "-S", __file__],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as guard:

        def watch(ids: Iterable[int]) -> None:
            assert guard.stdin is not None
            with contextlib.suppress(BrokenPipeError):
                guard.stdin.write(f"{' '.join(map(str, ids))}\n".encode())

        try:
            yield watch
        finally:
            guard.kill()


def _kill_at_end_of_input() -> None:
    ids: set[int] = set()
    # A descriptor stays with its process, however long syslace was suspended before it died. It is
    # no pidfd, which some builds of Python lack and some sandboxes refuse.
    handles: dict[int, int] = {}
    for line in (line for line in sys.stdin if line.endswith("\n")):
        ids = set(map(int, line.split()))
        for pid in handles.keys() - ids:
            os.close(handles.pop(pid))
        for pid in ids - handles.keys():
            with contextlib.suppress(OSError):
                handles[pid] = os.open(f"/proc/{pid}", os.O_DIRECTORY)
    for target in ids:
        with contextlib.suppress(OSError):
            if target in handles:
                os.stat("stat", dir_fd=handles[target])
                os.kill(target, signal.SIGKILL)
            elif target < 0:
                os.killpg(-target, signal.SIGKILL)


if __name__ == "__main__":
    _kill_at_end_of_input()
