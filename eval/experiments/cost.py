"""What a policy adds to one call, in start-up and while serving, and to the time before `main`."""

import json
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from statistics import median

from syslace.base.errors import SyslaceError
from syslace.eval.experiments.settings import Settings
from syslace.eval.harness.cores import SERVER, pinned
from syslace.eval.harness.syslace_cli import SYSLACE, working_backends
from syslace.eval.harness.workdir import last_line
from syslace.eval.results.ratios import Ratio, by_round, paired_ratio, rotated
from syslace.eval.results.report import Report, Row
from syslace.eval.results.samples import check_counts, check_labels, check_measurements
from syslace.eval.subjects.idle_tracepoint import idle_tracepoint
from syslace.eval.subjects.timed_call import build, time_call, time_start_up, under_syslace
from syslace.runtime.options import EBPF, SECCOMP

__all__ = ["check_samples", "run", "tabulate"]

_BARE, _REFERENCE, _EXEC, _LAUNCHER = "no filter", "two empty filters", "exec", "launcher"
_IDLE_HOOK = "two empty filters, and an empty program at sys_enter"
_MEASURES = ("nanoseconds", "init_nanoseconds", "start_seconds", "megabytes")
_COLUMNS = {
    "policy": "",
    "nanoseconds": ".0f",
    "to_bare": ".2f",
    "to_reference": ".2f",
    "init_to_bare": ".2f",
    "start_seconds": ".4f",
    "start_to_exec": ".2f",
    "megabytes": ".2f",
}
# This is less than one batch, so below it the timed calls did not go through the supervisor.
_MOST_SUPERVISED_CALLS = 1000
_STARTING_CALLS = 1_000_000


def run(settings: Settings) -> Report:
    report = Report("The cost of getppid, and of starting", _COLUMNS)
    rounds, long_rounds = settings.rounds(30), settings.rounds()
    report.notes.append(
        f"Each of {rounds} rounds starts every policy in turn on one core, and takes its fastest "
        f"batch of 2,000 calls in `serving`. `init to bare` is from {long_rounds} rounds of a "
        "million calls in `init`, all of them counted, on any core. A time is the median of the "
        "rounds. A ratio in brackets is the geometric mean of those within a round, with its 95% "
        "interval. `start seconds` is the time until the command's `main`, less that with no "
        "filter. `start to exec` is the launcher's over that of `exec`, and `megabytes` its size."
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        binary, profile = build(folder)
        stats, launcher = folder / "stats.json", folder / "confine"
        bare = [str(binary)]
        references = {"one empty filter": [*bare, "1"], _REFERENCE: [*bare, "2"]}
        confined = {
            backend: under_syslace(binary, profile, backend, f"--stats={stats}")
            for backend in working_backends(report)
        }
        if SECCOMP in confined:
            options = [str(profile), f"--backend={SECCOMP}", "--require=origin"]
            confined[_EXEC] = [*SYSLACE, "exec", *options, "--", *bare]
            if _export(options, launcher, report):
                confined[_LAUNCHER] = [str(launcher), *bare]
        serving: dict[str, Callable[[], Row]] = {
            policy: partial(_in_serving, command, stats)
            for policy, command in ({_BARE: bare} | references | confined).items()
        }
        if EBPF in confined:
            serving[_IDLE_HOOK] = partial(_beside_idle_hook, references[_REFERENCE], stats)
        starting = {p: partial(_in_init, c) for p, c in ({_BARE: bare} | confined).items()}
        # One at a time, since an attached eBPF filter would slow the references too.
        with pinned(SERVER[:1]):
            report.samples += _in_rounds(serving, rounds)
        report.samples += _in_rounds(starting, long_rounds)
        if _LAUNCHER in confined:
            size = launcher.stat().st_size / 1e6
            report.samples.append({"policy": _LAUNCHER, "round": 0, "megabytes": size})
    return report


def _in_rounds(measures: Mapping[str, Callable[[], Row]], rounds: int) -> list[Row]:
    return [
        {"policy": policy, "round": round_, **measures[policy]()}
        for round_ in range(rounds)
        # The first round sets the order of the table.
        for policy in (rotated(list(measures), round_) if round_ else measures)
    ]


def _export(options: Sequence[str], launcher: Path, report: Report) -> bool:
    command = [*SYSLACE, "export", *options, "--format=launcher", "-o", str(launcher)]
    result = subprocess.run(command, capture_output=True, errors="replace")
    if result.returncode:
        report.skip("the launcher", last_line(result.stderr))
    return not result.returncode


def _in_serving(command: Sequence[str], stats: Path) -> Row:
    stats.unlink(missing_ok=True)
    timing = time_call(command)
    if (
        stats.exists()
        and json.loads(stats.read_text())["supervised_calls"] > _MOST_SUPERVISED_CALLS
    ):
        raise SyslaceError("the timed program got no filter; run 'syslace doctor'")
    return timing._asdict()


def _beside_idle_hook(command: Sequence[str], stats: Path) -> Row:
    with idle_tracepoint():
        return _in_serving(command, stats)


def _in_init(command: Sequence[str]) -> Row:
    return {"init_nanoseconds": time_start_up(command, _STARTING_CALLS)}


def check_samples(samples: Sequence[Row]) -> None:
    for sample in samples:
        check_labels(sample, "policy")
        check_counts(sample, "round")
        check_measurements(sample, *(key for key in _MEASURES if key in sample))


def tabulate(report: Report) -> None:
    def values(key: str, policy: str) -> dict[int, float]:
        return by_round(report.samples, key, policy=policy)

    def middle(key: str, policy: str) -> float | None:
        found = values(key, policy).values()
        return median(found) if found else None

    def ratio(key: str, policy: str, baseline: str) -> Ratio | None:
        if policy == baseline:
            return None
        return paired_ratio(values(key, policy), values(key, baseline))

    def delay(policy: str) -> float | None:
        own, bare = (middle("start_seconds", each) for each in (policy, _BARE))
        return own - bare if own and bare and values("init_nanoseconds", policy) else None

    report.columns, report.rows = _COLUMNS, []
    for policy in dict.fromkeys(sample["policy"] for sample in report.samples):
        row = {
            "policy": policy,
            "nanoseconds": middle("nanoseconds", policy),
            "to_bare": ratio("nanoseconds", policy, _BARE),
            "to_reference": ratio("nanoseconds", policy, _REFERENCE),
            "init_to_bare": ratio("init_nanoseconds", policy, _BARE),
            "start_seconds": delay(policy) or None,
            "megabytes": middle("megabytes", policy),
        }
        if policy == _LAUNCHER and (own := delay(policy)) and (of_exec := delay(_EXEC)):
            row["start_to_exec"] = own / of_exec
        report.rows.append(row)
