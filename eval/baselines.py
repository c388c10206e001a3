"""Starts a command under classic seccomp filters and a notifier's agent, with baseline.c."""

import struct
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from syslace.eval.compiled import compile_program

__all__ = ["Agent", "Baselines", "Counts"]

_CALLS = 512
_HEADER = struct.Struct("<3Q")


class Counts(NamedTuple):
    asked: int
    denied: int


class Agent:
    """The agent's policy and counters, which are a file that it maps."""

    def __init__(self, path: Path, at_start: Collection[int], later: Collection[int] = ()) -> None:
        self.path = path
        tables = (
            bytes(number in allowed for number in range(_CALLS)) for allowed in (at_start, later)
        )
        path.write_bytes(_HEADER.pack(0, 0, 0) + b"".join(tables))

    def end_start_up(self) -> None:
        with self.path.open("r+b") as shared:
            shared.write(b"\1")

    def counts(self) -> Counts:
        return Counts(*_HEADER.unpack_from(self.path.read_bytes())[1:])


class Baselines:
    def __init__(self, folder: Path) -> None:
        self._folder, self._launcher = folder, compile_program("baseline", folder)

    def agent(self, at_start: Collection[int], later: Collection[int] = ()) -> Agent:
        return Agent(self._folder / "agent", at_start, later)

    def launcher(
        self, filters: Sequence[bytes], agent: Agent | None = None, probe: int = -1
    ) -> list[str]:
        """The words before a command. It does not start unless the call `probe` is denied."""
        paths = [self._folder / f"filter-{index}" for index in range(len(filters))]
        for path, program in zip(paths, filters, strict=True):
            path.write_bytes(program)
        words = (self._launcher, agent.path if agent else "-", probe, *paths, "--")
        return list(map(str, words))
