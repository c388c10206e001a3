"""The paper's section 7.3.3: arguments from a trace, checked with and without a cache."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from syslace.eval.experiments.settings import Settings
from syslace.eval.harness.cores import SERVER, pinned
from syslace.eval.harness.guest import COUNTS_NOTE, bootable
from syslace.eval.harness.instance import Instance
from syslace.eval.harness.loads import Load
from syslace.eval.harness.network import enter_private_network
from syslace.eval.harness.server import Server
from syslace.eval.harness.syslace_cli import (
    LOG_NAME,
    SYSLACE,
    confined,
    learn_server,
    working_backends,
)
from syslace.eval.harness.throughput import (
    Measure,
    measure_rounds,
    measure_side_by_side,
    usable_loads,
)
from syslace.eval.paper.counting import REQUESTS, count_servers, filter_of
from syslace.eval.results import comparisons
from syslace.eval.results.comparisons import AGAIN, POOLED, Pair
from syslace.eval.results.failure import Failure
from syslace.eval.results.plots import ratio_bars
from syslace.eval.results.report import Report, Row
from syslace.eval.results.samples import check_counts, check_labels, check_measurements
from syslace.eval.servers.catalog import WEB_SERVERS
from syslace.eval.subjects.mechanisms import NONE, Subject
from syslace.eval.subjects.recorded_tuples import (
    CACHED,
    IN_SEQUENCE,
    STRACE,
    compile_tuples,
    recorded_tuples,
)
from syslace.policy.files.document import require
from syslace.runtime.options import EBPF

__all__ = ["check_samples", "run", "tabulate"]

_WITHOUT, _WITH = "no cache", "cache"
# The paper's, on which the number of descriptors depends, and so that of tuples.
_CLIENTS = 40
_ROUNDS = 6
_COLUMNS = {
    **{"server": "", "tool": "", "variant": "", "tuples": ",", "instructions": ",.0f"},
    **{"gain": ".1%", "hit_rate": ".2%", "unrecorded_share": ".2%", "runs": ""},
    **{"throughput": ",.0f", "throughput_ratio": ".3f", "throughput_outcome": ""},
}
_NOTES = (
    "The rows with `instructions` repeat the paper's experiment on the patched kernel, for a "
    f"request of one of {_CLIENTS} clients. An eBPF filter compares each call with the `tuples` "
    "that strace recorded in a dry run, less addresses. `gain` is the throughput that the cache "
    "would add if time went by instructions. The paper found 10% for the three web servers, and "
    "nothing for the others. A call with an unrecorded tuple is counted and let through.",
    COUNTS_NOTE,
    "The rows with `throughput` are of syslace's own cache on the host, under `ebpf` and a profile "
    "learned with `--trace-arguments`. Without the cache that already takes one hash look-up for "
    "a value, so they say nothing of the paper. Their ratios are to no cache.",
    comparisons.NOTE,
)


def run(settings: Settings) -> Report:
    report = Report("The Draco cache (the paper's section 7.3.3)", _COLUMNS)
    kernel = bootable(settings.guest, "the paper's filters", report)
    counted = settings.servers(report, WEB_SERVERS) if kernel else []
    timed = settings.servers(report, WEB_SERVERS) if EBPF in working_backends(report) else []
    rounds = settings.rounds(_ROUNDS)
    with settings.journal("draco", len(counted) + len(timed) * rounds) as journal:
        variants = (NONE, IN_SEQUENCE, CACHED)
        count_servers(counted, _compile_filters, variants, _CLIENTS, kernel, journal, report)
        for server in timed:
            # The last load is the one that measures throughput.
            if loads := usable_loads(server, report)[-1:]:
                prepared = _prepared(settings.seconds, server, loads)
                measure_rounds(server, rounds, journal, report, prepared)
    return report


def _compile_filters(server: Server, load: Load, folder: Path) -> Row:
    assert load.counted
    enter_private_network()
    with server.prepared() as (workdir, command):
        with server.running(workdir, command, (*STRACE, "calls")):
            workdir.tool(*load.counted(3 * REQUESTS, _CLIENTS))
        with (workdir / "calls").open() as log:
            tuples = recorded_tuples(log)
    for variant in (IN_SEQUENCE, CACHED):
        compile_tuples(tuples, filter_of(variant, folder), with_cache=variant == CACHED)
    return {"tuples": sum(map(len, tuples.values()))}


@contextlib.contextmanager
def _prepared(seconds: int | None, server: Server, loads: Sequence[Load]) -> Iterator[Measure]:
    def measure(round_: int) -> list[Row]:
        starts = {variant: partial(_start, subjects[variant], variant) for variant in subjects}
        samples = measure_side_by_side(server, starts, loads, seconds, round_)
        return [{**s, **_cache_counts(subjects[s["variant"]], s["variant"])} for s in samples]

    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        profile = learn_server(server, folder / "profile.json", "--trace-arguments").path
        subjects = {
            variant: Subject(server, *stack.enter_context(server.prepared()), profile)
            for variant in (_WITHOUT, AGAIN, _WITH)
        }
        # The paper's dry run: the same start, load and stop, whose arguments are all allowed.
        workdir, command = subjects[_WITH].workdir, subjects[_WITH].command
        for _ in ("first start", "restart"):
            with pinned(SERVER), confined(server, workdir, command, profile, "--audit") as running:
                server.load(running)
                workdir.tool(*loads[0].command(1))
                server.stop(running)
            workdir.tool(*SYSLACE, "refresh", profile, "--trace", LOG_NAME)
        yield measure


def _start(subject: Subject, variant: str) -> contextlib.AbstractContextManager[Instance]:
    options = ["--stats=stats.json", *["--no-argument-cache"] * (variant != _WITH)]
    return subject.under_syslace(EBPF, *options)


def _cache_counts(subject: Subject, variant: str) -> Row:
    counts = json.loads((subject.workdir / "stats.json").read_text())
    if bool(counts["cache_hits"]) != (variant == _WITH):
        raise Failure(f"the cache had {counts['cache_hits']} hits")
    return {"hits": counts["cache_hits"], "misses": counts["cache_misses"]}


def check_samples(samples: Sequence[Row]) -> None:
    for sample in samples:
        if "instructions" not in sample:
            comparisons.check_load_sample(sample)
            check_counts(sample, "hits", "misses")
            require(
                sample["hits"] or sample["variant"] != _WITH, "a run with the cache has no hits"
            )
            continue
        check_labels(sample, "server", "tool", "variant")
        check_measurements(sample, "instructions")
        if sample["variant"] != NONE:
            check_measurements(sample, "compared")
            check_counts(sample, "unrecorded")


def tabulate(report: Report) -> None:
    counted = [sample for sample in report.samples if "instructions" in sample]
    timed = [sample for sample in report.samples if "instructions" not in sample]
    report.columns, report.notes = _COLUMNS, list(_NOTES)
    report.rows = [_counted_row(sample, counted) for sample in counted]
    for row in comparisons.compared(timed, _WITHOUT, [Pair(_WITH, _WITHOUT)]):
        if row["variant"] == _WITH and row["server"] != POOLED:
            own = [s for s in timed if (s["server"], s["variant"]) == (row["server"], _WITH)]
            hits, misses = (sum(sample[key] for sample in own) for key in ("hits", "misses"))
            row = {
                **row,
                "lookups": (hits + misses) // len(own),
                "hit_rate": hits / (hits + misses),
            }
        report.rows.append(row)
    panels = {"Instructions a request in the guest, relative to no filter": "to_no_filter"}
    if not counted:
        panels = {"Throughput with the cache, relative to none": "throughput_ratio"}
    report.attachments[".png"] = ratio_bars(report.rows, panels)


def _counted_row(sample: Row, counted: Sequence[Row]) -> Row:
    peers = {other["variant"]: other for other in counted if other["server"] == sample["server"]}
    row = dict(sample)
    if sample["variant"] == NONE:
        return row | {"tuples": None}
    if NONE in peers:
        row["to_no_filter"] = sample["instructions"] / peers[NONE]["instructions"]
    if sample["variant"] == IN_SEQUENCE:
        row["unrecorded_share"] = sample["unrecorded"] / sample["compared"]
    elif slow := peers.get(IN_SEQUENCE):
        row["gain"] = slow["instructions"] / sample["instructions"] - 1
        # Only misses are counted, so that a hit does no more than the paper's.
        row["hit_rate"] = 1 - sample["compared"] / slow["compared"]
    return row
