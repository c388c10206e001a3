"""The paper's Table 4 and Figure 5: each server's speed under each mechanism."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from syslace.eval.experiments.settings import Settings
from syslace.eval.harness.loads import Load
from syslace.eval.harness.server import Server
from syslace.eval.harness.syslace_cli import learn_server, server_program, working_backends
from syslace.eval.harness.throughput import (
    Measure,
    Start,
    measure_rounds,
    measure_side_by_side,
    usable_loads,
)
from syslace.eval.results import comparisons
from syslace.eval.results.comparisons import AGAIN, Pair
from syslace.eval.results.plots import ratio_bars
from syslace.eval.results.report import Report, Row
from syslace.eval.subjects.baselines import Baselines
from syslace.eval.subjects.mechanisms import BASELINES, NONE, STACKED, Subject
from syslace.policy.files.profile_file import load_profile
from syslace.runtime.options import EBPF, SECCOMP

__all__ = ["MECHANISMS", "check_samples", "run", "tabulate"]

MECHANISMS = (*BASELINES[1:], SECCOMP, EBPF)
_BESIDE_EBPF = f"{NONE}, beside {EBPF}"
# Two starts of one server differ by a percent or two, which only more rounds even out. With a
# multiple of six, each of the six variants that run together has each place equally often.
_ROUNDS = 18
_NOTES = (
    comparisons.NOTE,
    "While `ebpf` runs, every process pays for its tracepoint, and so do its baseline and the load "
    "tool. Its ratios therefore understate its cost, and never count as equivalent. `hooks` "
    "measures that part. The paper's own eBPF filter runs inside seccomp, and is in `requests`.",
    "The paper found that the notifier costs 32 to 65% of throughput and adds 48 to 188% to "
    "latency, the hybrid 5 to 52% and 5 to 108%, and eBPF about what cBPF does.",
)


def run(settings: Settings) -> Report:
    report = Report("Server performance (the paper's Figure 5)", {})
    servers = settings.servers(report)
    if settings.profile is not None:
        for server in servers:
            server_program(server, load_profile(settings.profile))
    working = [*BASELINES, *working_backends(report)]
    chosen = [name for name in settings.mechanisms or MECHANISMS if name in working]
    # The tracepoint would slow all the others, so `ebpf` runs apart.
    groups = [[NONE, AGAIN, *(name for name in chosen if name != EBPF)]]
    groups += [[_BESIDE_EBPF, EBPF]] * (EBPF in chosen)
    rounds = settings.rounds(_ROUNDS)
    with settings.journal("servers", len(servers) * rounds) as journal:
        for server in servers:
            prepared = _prepared(settings, server, usable_loads(server, report), groups)
            measure_rounds(server, rounds, journal, report, prepared)
    return report


@contextlib.contextmanager
def _prepared(
    settings: Settings, server: Server, loads: Sequence[Load], groups: Sequence[Sequence[str]]
) -> Iterator[Measure]:
    def start(variant: str, subject: Subject) -> Start:
        if variant in (SECCOMP, EBPF):
            return partial(subject.under_syslace, variant)
        return partial(subject.under_baseline, variant if variant in BASELINES else NONE, baselines)

    def measure(round_: int) -> list[Row]:
        samples = []
        for group in groups:
            # No variant keeps one copy of the data, which may be faster or slower than another.
            copies = (subjects[(at + round_) % len(subjects)] for at in range(len(group)))
            starts = {name: start(name, copy) for name, copy in zip(group, copies, strict=True)}
            samples += measure_side_by_side(server, starts, loads, settings.seconds, round_)
        return samples

    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        baselines = Baselines(folder)
        profile = settings.profile or learn_server(server, folder / "profile.json").path
        subjects = [
            Subject(server, *stack.enter_context(server.prepared()), profile.absolute())
            for _ in groups[0]
        ]
        yield measure


def check_samples(samples: Sequence[Row]) -> None:
    for sample in samples:
        comparisons.check_load_sample(sample)


def tabulate(report: Report) -> None:
    is_apart = any(sample["variant"] == _BESIDE_EBPF for sample in report.samples)
    pairs = [Pair(name, NONE) for name in MECHANISMS if name != EBPF]
    pairs += [Pair(SECCOMP, STACKED), Pair(_BESIDE_EBPF, "")]
    pairs.append(Pair(EBPF, _BESIDE_EBPF if is_apart else NONE, is_apart))
    rows = comparisons.compared(report.samples, NONE, pairs)
    report.columns, report.rows, report.notes = comparisons.COLUMNS, list(rows), list(_NOTES)
    panels = {"Throughput, relative to no filter": "throughput_ratio"}
    panels["Mean latency, relative to no filter"] = "latency_ratio"
    legend = {EBPF: f"{EBPF}, less its tracepoint"} if is_apart else {}
    bars = [{**row, "variant": legend.get(row["variant"], row["variant"])} for row in report.rows]
    report.attachments[".png"] = ratio_bars(bars, panels)
