"""What a security hook costs those who do not use it, which is what two kernel mails object to."""

import statistics
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

from syslace.eval.compiled import build_program, compile_program
from syslace.eval.cores import SERVER, pinned
from syslace.eval.experiments import Settings
from syslace.eval.instance import expect
from syslace.eval.mechanisms import holds_bpf_link
from syslace.eval.product import SYSLACE, working_backends
from syslace.eval.ratios import by_round, paired_ratio, rotated
from syslace.eval.report import Report
from syslace.eval.site import Site
from syslace.runtime.options import EBPF
from syslace.runtime.rings import kernel_filters_rings

__all__ = ["run", "tabulate"]

_BEFORE, _AFTER = "before", "after it is gone"
_NOP, _OPEN, _FILTERED = "io_uring NOP", "no operation filter", "operation filter"
_ALLOW_RING = '[[allow]]\nsyscall = "io_uring"\n'
_RULES = {_OPEN: _ALLOW_RING, _FILTERED: _ALLOW_RING + 'operations = ["nop"]\n'}
# The kernel takes a tracepoint's program away after a grace period.
_SECONDS_TO_DETACH = 0.3
_COLUMNS = {"operation": "", "condition": "", "nanoseconds": ".1f", "relative_time": ""}
_NOTES = (
    "`getppid`, `pipe` (a write and a read) and `eventfd` (with its close) run in a process "
    "outside any profile, while another process waits under one. The no-ops run under `seccomp`, "
    "32 to a call. Ratios are to the operation's first row in the same round, with the 95% "
    "interval.",
    "For comparison, removing idle LSM hooks gained 2.8% on system calls, 9.5% on pipes and about "
    "10% on eventfd (KP Singh's static-call series), and audit with no rules cost io_uring 18.5% "
    "of its no-op rate (Jens Axboe, May 2021).",
)

_Times = dict[str, dict[str, float]]


def run(settings: Settings) -> Report:
    report = Report("The cost of hooks to bystanders", _COLUMNS, notes=list(_NOTES))
    with tempfile.TemporaryDirectory() as name:
        site = Site(Path(name), 0, None)
        compile_program("bystander", site.folder)
        site.tool(*SYSLACE, "generate", "/bin/cat", "-o", "cat.json")
        parts = {"bystander": partial(_beside_each_backend, site, working_backends(report))}
        if kernel_filters_rings():
            build_program("nops", site.folder)
            parts["io_uring"] = partial(_no_ops, site)
        else:
            report.skip(_NOP, "this kernel cannot filter io_uring operations; it takes Linux 7.0")
        with settings.journal("hooks", len(parts) * settings.rounds) as journal, pinned(SERVER):
            for turn in range(settings.rounds):
                for part, measure in parts.items():
                    times = journal.step(f"{part}, round {turn + 1}", partial(measure, turn))
                    report.samples += [
                        {
                            "operation": o,
                            "condition": condition,
                            "round": turn,
                            "nanoseconds": taken,
                        }
                        for condition, operations in times.items()
                        for o, taken in operations.items()
                    ]
    return report


def _beside_each_backend(site: Site, backends: list[str], _turn: int) -> _Times:
    def bystander() -> dict[str, float]:
        lines = site.tool("./bystander").splitlines()
        return {operation: float(taken) for operation, taken in map(str.split, lines)}

    times = {_BEFORE: bystander()}
    for backend in backends:
        command = [*SYSLACE, "run", "cat.json", "--backend", backend, "--", "/bin/cat"]
        with subprocess.Popen(
            command,
            cwd=site.folder,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        ) as waiting:
            assert waiting.stdin and waiting.stdout
            waiting.stdin.write(b"?")
            expect(waiting.stdout.read(1), b"?", "the confined cat")
            expect(holds_bpf_link(waiting.pid), backend == EBPF, "looking for the eBPF filter")
            times[f"beside {backend}"] = bystander()
    time.sleep(_SECONDS_TO_DETACH)
    return times | {_AFTER: bystander()}


def _no_ops(site: Site, turn: int) -> _Times:
    times = {}
    for condition in rotated(list(_RULES), turn):
        site.write("rules", _RULES[condition])
        taken, state = site.tool(
            *SYSLACE, "run", "nops.json", "--rules=rules", "--", "./nops"
        ).split()
        expect(state == "filtered", condition == _FILTERED, "trying another operation")
        times[condition] = {_NOP: float(taken)}
    return times


def tabulate(report: Report) -> None:
    report.rows = []
    for operation in dict.fromkeys(sample["operation"] for sample in report.samples):
        own = [sample for sample in report.samples if sample["operation"] == operation]
        baseline = by_round(own, "nanoseconds", condition=_OPEN if operation == _NOP else _BEFORE)
        for condition in dict.fromkeys(sample["condition"] for sample in own):
            times = by_round(own, "nanoseconds", condition=condition)
            ratio = None if condition in (_OPEN, _BEFORE) else paired_ratio(times, baseline)
            row = {
                "operation": operation,
                "condition": condition,
                "nanoseconds": statistics.median(times.values()),
                "relative_time": ratio and ratio.describe(),
                "ratio": ratio and list(ratio),
            }
            report.rows.append(row)
