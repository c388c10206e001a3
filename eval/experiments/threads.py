"""What it costs to create and join a thread while serving, with and without `--release`."""

import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

from syslace.eval.experiments.settings import Settings
from syslace.eval.harness.compiled import build_program
from syslace.eval.harness.cores import SERVER, pinned
from syslace.eval.harness.syslace_cli import SYSLACE
from syslace.eval.results.ratios import paired_ratio, rotated
from syslace.eval.results.report import Report
from syslace.eval.subjects.timed_call import time_call
from syslace.runtime.options import SECCOMP

__all__ = ["run"]

_BARE = "unconfined"


def run(settings: Settings) -> Report:
    columns = {"way": "", "microseconds": ".1f", "to_unconfined": ".2f"}
    report = Report("Creating and joining a thread while serving", columns)
    rounds = settings.rounds(15)
    report.notes.append(
        f"Each of {rounds} rounds starts every way in turn on one core, and takes its fastest "
        "batch of 100 threads. A time is the median of the rounds. A ratio is the geometric mean "
        "of those within a round, with its 95% interval."
    )
    samples: dict[str, dict[int, float]] = defaultdict(dict)
    with tempfile.TemporaryDirectory() as folder:
        binary, profile = build_program("threads", Path(folder), "--serving-at", "function:serve")
        start = [*SYSLACE, "exec", str(profile), f"--backend={SECCOMP}"]
        prefixes = {
            _BARE: [],
            "exec": [*start, "--"],
            "exec --release": [*start, "--release", "--"],
        }
        # Waking another core takes longer than all the rest, and would hide it.
        with pinned(SERVER[:1]):
            for round_ in range(rounds):
                for way in rotated(list(prefixes), round_):
                    samples[way][round_] = time_call([*prefixes[way], str(binary)]).nanoseconds
    for way in prefixes:
        ratio = paired_ratio(samples[way], samples[_BARE]) if way != _BARE else None
        microseconds = median(samples[way].values()) / 1e3
        report.rows.append({"way": way, "microseconds": microseconds, "to_unconfined": ratio})
    return report
