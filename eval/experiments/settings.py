"""What the user asked of an experiment."""

import contextlib
import logging
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from syslace.eval.harness.server import Server
from syslace.eval.harness.ways import RUN
from syslace.eval.results.journal import Journal, open_journal
from syslace.eval.results.provenance import commit
from syslace.eval.results.ratios import ROUNDS
from syslace.eval.results.report import Report, Row
from syslace.eval.servers.catalog import SERVERS, find_server

__all__ = ["Settings"]

_LOG = logging.getLogger("syslace")


@dataclass(frozen=True)
class Settings:
    """The options of `syslace eval`.

    `chosen` has servers' names and TOML files, and none stands for the usual ones. `profile` is
    the user's own, for `servers`. With no `guest` kernel, none is booted.
    """

    chosen: tuple[str, ...]
    output: Path
    quick: bool
    profile: Path | None = None
    guest: str | None = None
    # For `oracle`: C compilers that each build against a glibc of their own.
    compilers: tuple[str, ...] = ()
    # For `scenarios`: how to start the servers.
    ways: tuple[str, ...] = (RUN,)
    # For `servers`. None stands for all.
    mechanisms: tuple[str, ...] = ()
    asked_rounds: int | None = None
    asked_seconds: int | None = None
    # For `oracle`: take only the sample, as `quick` does.
    sample: bool = False

    def rounds(self, usual: int = ROUNDS, quick: int = 2) -> int:
        return self.asked_rounds or (quick if self.quick else usual)

    @property
    def seconds(self) -> int | None:
        """How long each server is loaded in a round. None stands for each load's own time."""
        return self.asked_seconds or (1 if self.quick else None)

    def servers(self, report: Report, usual: tuple[str, ...] = tuple(SERVERS)) -> list[Server]:
        """The chosen servers that are installed. The others are noted in `report` as skipped."""
        installed = []
        for server in map(find_server, self.chosen or usual):
            if missing := server.missing_packages():
                report.skip(server.name, f"run: apt-get install {' '.join(missing)}")
            else:
                installed.append(server)
                report.versions |= server.versions()
        return installed

    def add_rows(
        self,
        report: Report,
        measure: Callable[[Server], Iterable[Row]],
        usual: tuple[str, ...] = tuple(SERVERS),
    ) -> None:
        """Add the rows of each of the `servers`. One that fails is noted, and the others go on."""
        for server in self.servers(report, usual):
            _LOG.info(f"learning {server.name}")
            with report.attempt(server.name):
                report.rows += measure(server)

    def journal(self, name: str, steps: int) -> contextlib.AbstractContextManager[Journal]:
        """Open an experiment's journal, which is resumed only under the same conditions."""
        files = [*(each for each in self.chosen if each not in SERVERS), self.profile]
        changed = [os.stat(file).st_mtime_ns for file in files if file]
        options = {key: value for key, value in vars(self).items() if key != "output"}
        conditions = repr((options, changed, commit(), os.uname().release, os.geteuid()))
        return open_journal(self.output / f"{name}.journal", conditions, steps)
