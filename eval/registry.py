"""The table of experiments, and how one is run or its tables are made again."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from syslace.base.errors import SyslaceError
from syslace.eval.experiments import (
    cost,
    distances,
    flow,
    images,
    risks,
    scale,
    scenarios,
    series,
    threads,
    tightness,
    traced,
    tracers,
    unused,
)
from syslace.eval.experiments.settings import Settings
from syslace.eval.oracle import experiment as oracle
from syslace.eval.paper import applet, defenses, draco, hooks, micro, requests, servers, surface
from syslace.eval.results.provenance import commit, made_with
from syslace.eval.results.report import WHOLE, Report, Row, load_report
from syslace.eval.servers.catalog import find_server
from syslace.policy.files.document import require

__all__ = [
    "EXPERIMENTS",
    "OF_THE_PAPER",
    "Experiment",
    "Tabulator",
    "rebuild",
    "run_experiment",
    "stored_report",
]

_LOG = logging.getLogger("syslace")


class Tabulator(Protocol):
    """The part of an experiment that works out its rows and plot from raw samples."""

    def check_samples(self, samples: Sequence[Row]) -> None:
        """Raise Damage unless `tabulate` can use these, which were read from a file."""

    def tabulate(self, report: Report) -> None:
        """Replace the report's rows and plot with what its samples give."""


class Experiment(NamedTuple):
    """One experiment of `syslace eval`. With no `tabulator`, `run` makes the rows itself.

    One that `is_timed` needs the machine to itself.
    """

    summary: str
    run: Callable[[Settings], Report]
    tabulator: Tabulator | None = None
    is_timed: bool = False


OF_THE_PAPER = {
    "surface": Experiment("Table 1: the calls allowed in each phase", surface.run, surface),
    "defenses": Experiment("Table 2: each pattern, with and without its rule", defenses.run),
    "applet": Experiment("Table 2: what the real BusyBox applet's profile stops", applet.run),
    "micro": Experiment("Table 3: getppid under each mechanism", micro.run, micro, True),
    "servers": Experiment("Figure 5: throughput and latency", servers.run, servers, True),
    "requests": Experiment("Figure 5 on the patched kernel, counted", requests.run, requests),
    "draco": Experiment("section 7.3.3: arguments behind a cache", draco.run, draco, True),
    "hooks": Experiment("what other processes pay for a hook", hooks.run, hooks, True),
}
_UNTIMED = {
    "scenarios": ("each learned server, through what an operator does", scenarios.run),
    "oracle": ("whether real runs enter only the code that analysis holds reachable", oracle.run),
    "risks": ("the risks and known kernel bugs that each policy closes", risks.run),
    "unused": ("what --unused takes out of each server's profile", unused.run),
    "traced": ("what the scenarios break under --mode traced", traced.run),
    "flow": ("a traced matrix beside the observed one, and whether its load passes", flow.run),
    "distances": ("the fewest calls from the serving loop to each open risk", distances.run),
    "series": ("what the kernel series costs a process with no filter", series.run),
}
_TIMED = {
    "tightness": Experiment("calls allowed and the time to find them, beside peers", tightness.run),
    "cost": Experiment("what a policy adds to getppid, and to starting", cost.run, cost),
    "threads": Experiment("what a thread costs, with and without --release", threads.run),
    "scale": Experiment("the supervisor's CPU at ten times the tasks or mappings", scale.run),
    "tracers": Experiment("each tracer's slowdown, and its memory at two lengths", tracers.run),
    "images": Experiment("what reading an image takes, and at ten times its size", images.run),
}
EXPERIMENTS = {
    **OF_THE_PAPER,
    **{name: Experiment(*entry) for name, entry in _UNTIMED.items()},
    **{name: experiment._replace(is_timed=True) for name, experiment in _TIMED.items()},
}


def run_experiment(name: str, settings: Settings) -> Report:
    """Run it, and write its files into the output folder.

    A run for chosen servers keeps the rows that the folder has of the others.
    """
    report = EXPERIMENTS[name].run(settings)
    if settings.quick:
        # So that `claims` warns if these are mixed with full results.
        report.made_with[WHOLE] = made_with() | {"commit": f"{commit()} with --quick"}
    if settings.chosen and (settings.output / f"{name}.json").exists():
        measured = [find_server(each).name for each in settings.chosen]
        try:
            report.keep_other_servers(stored_report(name, settings.output), measured)
        except SyslaceError as error:
            _LOG.warning(f"the earlier rows are not kept: {error}")
    return _finish(name, report, settings.output)


def rebuild(name: str, folder: Path) -> Report:
    """Write an experiment's tables and plot again, from its raw results."""
    return _finish(name, stored_report(name, folder), folder)


def stored_report(name: str, folder: Path) -> Report:
    tabulator = EXPERIMENTS[name].tabulator
    check_samples = tabulator.check_samples if tabulator else _check_no_samples
    return load_report(folder / f"{name}.json", name, check_samples)


def _check_no_samples(samples: Sequence[Row]) -> None:
    require(not samples, "it has samples, which this experiment does not take")


def _finish(name: str, report: Report, folder: Path) -> Report:
    if report.samples and (tabulator := EXPERIMENTS[name].tabulator):
        tabulator.tabulate(report)
    report.save(folder / name)
    _LOG.info(f"wrote {folder / name}.json, with its tables beside it")
    return report
