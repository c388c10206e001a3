"""The experiments by name. Each is a module whose `run` takes Settings and returns a Report."""

import logging
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from syslace.eval.definition import Server
from syslace.eval.report import Report
from syslace.eval.servers import server_named
from syslace.policy.errors import SyslaceError

__all__ = ["EXPERIMENTS", "Settings", "run_experiment"]

_LOG = logging.getLogger("syslace")

EXPERIMENTS = {
    "surface": "the paper's Table 1: calls allowed in each phase",
    "scenarios": "each server, learned from its benchmark, through what an operator does",
    "traced": "what those scenarios break under --mode traced",
    "tracers": "each tracer's slowdown, and its memory at ten times the length",
    "cost": "what a policy adds to getppid while serving, and to start-up",
}


@dataclass(frozen=True)
class Settings:
    server_names: tuple[str, ...]
    output: Path
    quick: bool

    def servers(self, report: Report) -> list[Server]:
        """Those that are installed. The others are noted in `report` as skipped."""
        installed = []
        for server in map(server_named, self.server_names):
            if missing := server.missing_packages():
                report.skip(server.name, f"run: apt-get install {' '.join(missing)}")
            else:
                installed.append(server)
        return installed


def run_experiment(name: str, settings: Settings) -> Report:
    """Run it, and write its files into the output folder."""
    try:
        settings.output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SyslaceError(
            f"cannot make the folder {settings.output}: {error.strerror}; pick another with -o"
        ) from None
    report: Report = import_module(f"syslace.eval.{name}").run(settings)
    report.save(settings.output / name)
    _LOG.info(f"wrote {settings.output / name}.json, with its tables beside it")
    return report
