"""The paper's Table 3: getppid under a policy that denies 245 calls, in each mechanism."""

import ctypes
import secrets
import statistics
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from syslace.eval.baselines import Baselines
from syslace.eval.cores import SERVER, pinned
from syslace.eval.experiments import Settings
from syslace.eval.libseccomp import ALLOW, DENY, NOTIFY, compile_list, past_the_bitmap
from syslace.eval.plots import grouped_bars
from syslace.eval.product import working_backends
from syslace.eval.ratios import by_round, paired_ratio, rotated
from syslace.eval.report import Report
from syslace.eval.site import Failure
from syslace.eval.timed_call import build, time_call, under_syslace
from syslace.policy.errors import SyslaceError
from syslace.policy.profile_file import load_profile
from syslace.policy.syscalls import NAMES, NUMBERS
from syslace.tracer.bcc_program import loaded
from syslace.tracer.tracers import probe_tracer

__all__ = ["run", "tabulate"]

_DENIED_CALLS, _PROBE = 245, NUMBERS["getsid"]
_NONE, _LIST, _TREE, _BITMAP = "no filter", "cBPF list", "cBPF tree", "bitmap"
_EBPF, _NOTIFIER = "eBPF at sys_enter", "notifier"
_EMPTY_CBPF, _EMPTY_EBPF, _EMPTY_AGENT = "empty cBPF", "empty eBPF", "empty agent"
# The same mechanism with nothing to decide. What a row takes beyond it is its filter's own share.
_EMPTY = {_LIST: _EMPTY_CBPF, _TREE: _EMPTY_CBPF, _EBPF: _EMPTY_EBPF, _NOTIFIER: _EMPTY_AGENT}
# Cycles in all, and in the filter.
_PAPER = {
    _NONE: (244.18, 0),
    _LIST: (493.06, 214.19),
    _TREE: (329.47, 68.68),
    _BITMAP: (297.60, 0),
    _EBPF: (331.73, 60.18),
    _NOTIFIER: (15045.05, 59.29),
}
_COLUMNS = {
    **{"mechanism": "", "nanoseconds": ",.0f", "filter_nanoseconds": ".0f", "relative": ""},
    **{"paper_cycles": ",.0f", "paper_filter_cycles": ".0f", "paper_relative": ".2f"},
}
_NOTE = (
    "A round takes each mechanism's fastest batch of 2,000 calls, on one core. Ratios are to no "
    "filter in the same round, with the 95% interval. A filter's share is the time beyond an empty "
    "filter of its kind. The paper's eBPF filter ran inside seccomp, on a patched kernel; here it "
    "runs at a tracepoint, which costs more to enter. The last rows are syslace's whole policies: "
    "set, arguments and origins, and on `ebpf` transitions too."
)


def run(settings: Settings) -> Report:
    report = Report("getppid under each mechanism (the paper's Table 3)", _COLUMNS, notes=[_NOTE])
    with tempfile.TemporaryDirectory() as name:
        timers = _timers(Path(name), report)
        with settings.journal("micro", len(timers) * settings.rounds) as journal, pinned(SERVER):
            for turn in range(settings.rounds):
                for mechanism in rotated(list(timers), turn):
                    taken = journal.step(f"{mechanism}, round {turn + 1}", timers[mechanism])
                    report.samples.append(
                        {"mechanism": mechanism, "round": turn, "nanoseconds": taken}
                    )
    return report


def _timers(folder: Path, report: Report) -> dict[str, Callable[[], float]]:
    binary, profile = build(folder)
    needed = {*load_profile(profile).programs[0].phases["init"].calls, "execve", "seccomp"}
    denied = [number for number, name in NAMES.items() if name not in needed][:_DENIED_CALLS]
    baselines = Baselines(folder)

    def filtered(program: bytes, probe: int = _PROBE) -> float:
        return _time([*baselines.launcher([program], probe=probe), str(binary)])

    def notified(refused: Sequence[int]) -> float:
        agent = baselines.agent(NAMES.keys() - set(refused))
        launcher = baselines.launcher(
            [compile_list([], ALLOW, NOTIFY)], agent, _PROBE if refused else -1
        )
        return _time([*launcher, str(binary)])

    as_list, as_tree = (compile_list(denied, DENY, ALLOW, tree) for tree in (False, True))
    timers: dict[str, Callable[[], float]] = {
        _NONE: partial(_time, [str(binary)]),
        _LIST: partial(filtered, past_the_bitmap(as_list)),
        _TREE: partial(filtered, past_the_bitmap(as_tree)),
        _BITMAP: partial(filtered, as_list),
        _EMPTY_CBPF: partial(filtered, past_the_bitmap(compile_list([], DENY, ALLOW)), -1),
        _NOTIFIER: partial(notified, denied),
        _EMPTY_AGENT: partial(notified, []),
    }
    try:
        probe_tracer("bcc")
        timers[_EBPF] = partial(_time_with_ebpf, binary, denied)
        timers[_EMPTY_EBPF] = partial(_time_with_ebpf, binary, [_PROBE])
    except SyslaceError as error:
        report.skip(_EBPF, str(error))
    for backend in working_backends(report):
        timers[f"syslace {backend}"] = partial(_time, under_syslace(binary, profile, backend))
    return timers


def _time(command: Sequence[str], first: Callable[[], None] | None = None) -> float:
    return time_call(command, first).nanoseconds


def _time_with_ebpf(binary: Path, denied: Sequence[int]) -> float:
    # No call has such a number, and no other process makes it.
    mark, syscall = 0x10000 + secrets.randbits(28), ctypes.CDLL(None).syscall
    source = (Path(__file__).with_name("programs") / "deny_list.bcc.c").read_text()
    constants = {"MARK": mark, "DENIED_CASES": "".join(f"case {number}:" for number in denied)}

    def mark_and_probe() -> None:
        syscall(mark)
        syscall(_PROBE, 0)

    with loaded(source, constants) as program:
        taken = _time([str(binary)], mark_and_probe)
        if not program[b"states"][0].denied:
            raise Failure("the eBPF program did not see the timed process")
    return taken


def tabulate(report: Report) -> None:
    def times(mechanism: str) -> dict[int, float]:
        return by_round(report.samples, "nanoseconds", mechanism=mechanism)

    measured = dict.fromkeys(sample["mechanism"] for sample in report.samples)
    shown = [m for m in {**_PAPER, **measured} if m in measured and m not in _EMPTY.values()]
    report.rows = []
    for mechanism in shown:
        taken, empty = times(mechanism), times(_EMPTY.get(mechanism, ""))
        ratio = paired_ratio(taken, times(_NONE))
        cycles, filter_cycles = _PAPER.get(mechanism, (None, None))
        shares = [taken[turn] - empty[turn] for turn in empty]
        row = {
            "mechanism": mechanism,
            "nanoseconds": statistics.median(taken.values()),
            "filter_nanoseconds": statistics.median(shares) if shares else 0 if cycles else None,
            "relative": ratio.describe() if ratio and mechanism != _NONE else None,
            "ratio": ratio and list(ratio),
            "paper_cycles": cycles,
            "paper_filter_cycles": filter_cycles,
            "paper_relative": cycles and cycles / _PAPER[_NONE][0],
        }
        report.rows.append(row)
    series = {
        "paper": [row["paper_relative"] for row in report.rows],
        "measured": [row["ratio"] and row["ratio"][0] for row in report.rows],
    }
    labels = [mechanism.replace(" ", "\n", 1) for mechanism in shown]
    panels = {"Time of getppid, relative to no filter": series}
    report.attachments[".png"] = grouped_bars(labels, panels, "{:.2f}", logarithmic=True)
