"""Goes through the claims of the paper's section 7, and judges each by the results in a folder."""

import contextlib
import logging
from collections.abc import Callable, Mapping
from functools import partial

from syslace.eval.paper import verdicts
from syslace.eval.paper.verdicts import Missing, Verdict, cell, over_cases, select, span
from syslace.eval.results.comparisons import AGAIN
from syslace.eval.results.provenance import UNCOMMITTED
from syslace.eval.results.ratios import EQUIVALENT, MARGIN, Ratio, by_round, paired_ratio
from syslace.eval.results.report import WHOLE, Report, Row
from syslace.eval.servers.catalog import PAPER_SERVERS, WEB_SERVERS
from syslace.eval.subjects.deny_list import BITMAP, IN_SECCOMP, LIST, NOTIFIER, TREE
from syslace.eval.subjects.recorded_tuples import CACHED, IN_SEQUENCE
from syslace.runtime.options import SECCOMP_EBPF

__all__ = ["judge_claims"]

_LOG = logging.getLogger("syslace")
_PAPER_TOOLS = ("ab", "memtier_benchmark", "dnseval")
_NOTE = (
    "A claim about several servers is `reproduced` only if it holds for each, and `partly` if it "
    "holds for some. A time counts only if its whole 95% interval lies on one side, and a "
    "server's only if its A/A row is equivalent. It is `not reproduced` if it holds for none and "
    "fails for most. `mechanism shown` means that a harmless program with the same calls is "
    "stopped: no vulnerable kernel and no exploit was run. `in instructions` means counts in an "
    "emulator, where the paper has times."
)

# By experiment. An experiment that has not run has no rows.
_Results = Mapping[str, Report]


def _in_instructions(verdict: Verdict) -> Verdict:
    return verdict._replace(word=f"{verdict.word}, in instructions")


def _reduction(results: _Results) -> Verdict:
    rows = [r for r in results["surface"].rows if r["server"] in PAPER_SERVERS]
    ours = select(rows, mode="hybrid")
    # Against the paper's total, a looser analysis of any phase can only lower the figure.
    shares = {
        row["server"]: 1 - row["init"] / cell(rows, "total", server=row["server"], mode="paper")
        for row in ours
    }
    by_default = (cell([row], "default_reduction", server=row["server"]) for row in ours)
    word, why = over_cases({name: share >= 0.336 for name, share in shares.items()}, PAPER_SERVERS)
    return Verdict(
        f"{word}, with --strict-init",
        f"Our start-up sets are {span(shares.values(), '.1%')} smaller than the paper's totals, "
        f"and 33.6% counts. {why} By default start-up also passes unseen calls, with a warning, "
        f"and is spared {span(by_default, '.1%')}. Against our own totals the strict figure is "
        f"{span((row['reduction'] for row in ours), '.1%')}, which a looser serving set raises. "
        "All this needs a traced start-up.",
    )


def _defences(kind: str, results: _Results) -> Verdict:
    rows = select(results["defenses"].rows, rule=kind)
    sides = [
        (row[key.replace("_with_", "_without_")], row[key])
        for row in rows
        for key in row
        if key.endswith("_with_rule")
    ]
    if not sides:
        raise Missing("any back end")
    shown = sides.count(("happened", "prevented"))
    return Verdict(
        verdicts.MECHANISM_SHOWN if shown == len(sides) else verdicts.NOT_REPRODUCED,
        f"In {shown} of {len(sides)} pairs of runs, one for each pattern and back end, the pattern "
        "happens without the rule and is prevented with it.",
    )


def _flow(results: _Results) -> Verdict:
    word, why = _defences("flow", results)
    why += " That program was written so that its matrix forbids the steps."
    with contextlib.suppress(Missing):
        servers = select(results["surface"].rows, mode="hybrid")
        for step, call in (("execve", "execve"), ("mprotect", "an executable mprotect")):
            count = sum(cell([row], f"socket_then_{step}") for row in servers)
            why += f" {count} of {len(servers)} servers' default profiles let {call} follow socket."
    with contextlib.suppress(Missing):
        for mode in ("hybrid", "traced"):
            row = select(results["applet"].rows, mode=mode)[0]
            steps = [step for step in ("execve", "mprotect") if row[f"socket_then_{step}"]]
            why += f" BusyBox's {mode} profile allows {' and '.join(steps) or 'neither'}."
    return Verdict(word, why)


def _count(results: _Results, mechanism: str) -> float:
    return float(cell(results["micro"].rows, "instructions", mechanism=mechanism))


def _ebpf_filter_is_fast(results: _Results) -> Verdict:
    ebpf, tree, as_list = (_count(results, name) for name in (IN_SECCOMP, TREE, LIST))
    holds = {"the tree": ebpf <= tree * (1 + MARGIN), "the list": ebpf < as_list}
    word, why = over_cases(holds, holds)
    why = (
        f"getppid takes {ebpf:.0f} instructions under eBPF, {tree:.0f} under the tree and "
        f"{as_list:.0f} under the list. That is {ebpf / tree - 1:+.0%} on the tree, where the "
        f"paper has +0.7% and {MARGIN:.0%} counts. {why}"
    )
    return _in_instructions(Verdict(word, why))


def _times_the_ebpf(mechanism: str, baseline: str, results: _Results) -> Verdict:
    times = _count(results, mechanism) / _count(results, baseline)
    return Verdict(
        verdicts.NOT_TESTABLE,
        "It is a ratio of times, and here the patched kernel runs only in an emulator. There it "
        f"takes {times:.2f} times the instructions.",
    )


def _bitmap_is_fastest(results: _Results) -> Verdict:
    times = partial(by_round, results["micro"].samples, "nanoseconds")
    ratios = {
        name: ratio
        for name in (TREE, LIST)
        if (ratio := paired_ratio(times(mechanism=BITMAP), times(mechanism=name)))
    }
    if not ratios:
        raise Missing("the times of the classic filters")
    word, why = over_cases({name: r.lies_within(0, 1) for name, r in ratios.items()}, (TREE, LIST))
    figures = (
        f"{r.value:.3f} ({span(r[1:], '.3f')}) of the {name}'s" for name, r in ratios.items()
    )
    return Verdict(word, f"Its time is {' and '.join(figures)}. {why}")


def _ebpf_costs_what_cbpf_does(results: _Results) -> Verdict:
    def extra(variant: str) -> dict[str, float]:
        rows = [r for r in results["requests"].rows if r["server"] in PAPER_SERVERS]
        return {r["server"]: cell([r], "to_cbpf") - 1 for r in select(rows, variant=variant)}

    same_set, whole = extra(IN_SECCOMP), extra(SECCOMP_EBPF)
    holds = {}
    for name, share in same_set.items():
        error = abs(cell(results["requests"].rows, "to_no_filter", server=name, variant=AGAIN) - 1)
        holds[name] = Ratio(share, share - error, share + error).lies_within(-MARGIN, MARGIN)
    word, why = over_cases(holds, PAPER_SERVERS)
    why = (
        f"Beside cBPF, whose calls the bitmap passes, eBPF with the same set changes a request's "
        f"instructions by {span(same_set.values(), '+.1%')}. {MARGIN:.0%} counts, give or take the "
        f"error of one A/A repeat. {why} syslace's whole policy changes them by "
        f"{span(whole.values(), '+.1%')}. There is one client, and for bind it is dnsperf."
    )
    return _in_instructions(Verdict(word, why))


def _agent_costs(variant: str, measure: str, low: float, high: float, results: _Results) -> Verdict:
    def row_of(server: str, name: str) -> Row:
        rows = (r for r in results["servers"].rows if r["tool"] in _PAPER_TOOLS)
        return next((r for r in rows if (r["server"], r["variant"]) == (server, name)), {})

    holds, figures = {}, []
    for server in PAPER_SERVERS:
        if stored := row_of(server, variant).get(f"{measure}_ratio"):
            ratio = Ratio(*stored)
            figures.append(
                f"{server} {ratio.value - 1:+.0%} ({span((r - 1 for r in ratio), '+.0%')})"
            )
            if row_of(server, AGAIN).get(f"{measure}_outcome") == EQUIVALENT:
                holds[server] = ratio.lies_within(1 + low, 1 + high)
    if not figures:
        raise Missing(f"the {measure} of {variant} under the paper's load tools")
    word, why = over_cases(holds, PAPER_SERVERS)
    if measure == "throughput":
        why += " dnseval gives no throughput."
    else:
        why += " But for dnseval's, a latency is close to the inverse of the throughput."
    cores = results["servers"].machine.get("cores")
    why += f" The agent shares the server's half of {cores} cores, where the paper has eight."
    return Verdict(word, f"{', '.join(figures)}. {why}")


def _draco_helps(results: _Results) -> Verdict:
    rows = results["draco"].rows
    gains = {name: cell(rows, "gain", server=name, variant=CACHED) for name in WEB_SERVERS}
    mean = sum(gains.values()) / len(gains)
    why = (
        f"Over tuples that are checked in sequence it gains {span(gains.values(), '+.1%')}, and "
        f"{mean:+.1%} on average. Within {MARGIN:.0%} of the paper's figure counts."
    )
    word = verdicts.REPRODUCED if abs(mean - 0.1) <= MARGIN else verdicts.NOT_REPRODUCED
    costs = [cell(rows, "to_no_filter", server=name, variant=IN_SEQUENCE) - 1 for name in gains]
    if word != verdicts.REPRODUCED and max(costs) < 0.1:
        word = verdicts.INCONCLUSIVE
        why += (
            f" But the uncached filter costs only {span(costs, '.1%')}, so no cache could gain 10%."
        )
    return _in_instructions(Verdict(word, why))


_CLAIMS: list[tuple[str, str, Callable[[_Results], Verdict]]] = [
    ("A stateful filter spares start-up 33.6 to 55.4% of its calls", "surface", _reduction),
    ("Count limits stop the repeated calls of three CVEs", "defenses", partial(_defences, "limit")),
    ("Flow integrity stops socket, then execve or mprotect", "defenses surface applet", _flow),
    ("Serialization stops the races of three CVEs", "defenses", partial(_defences, "serialize")),
    ("An eBPF filter is as fast as a cBPF tree, and beats a list", "micro", _ebpf_filter_is_fast),
    (
        "Inside seccomp, eBPF makes getppid take 1.36 times as long",
        "micro",
        partial(_times_the_ebpf, IN_SECCOMP, "no filter"),
    ),
    ("The constant-action bitmap is the fastest classic filter", "micro", _bitmap_is_fastest),
    (
        "The notifier is 45 times slower than eBPF",
        "micro",
        partial(_times_the_ebpf, NOTIFIER, IN_SECCOMP),
    ),
    ("On servers, eBPF costs what cBPF does", "requests", _ebpf_costs_what_cbpf_does),
    *(
        (
            f"The {variant} changes {measure} by {low:+.0%} to {high:+.0%}",
            "servers",
            partial(_agent_costs, variant, measure, low, high),
        )
        for variant, measure, low, high in (
            ("notifier", "throughput", -0.65, -0.32),
            ("notifier", "latency", 0.48, 1.88),
            ("hybrid", "throughput", -0.52, -0.05),
            ("hybrid", "latency", 0.05, 1.08),
        )
    ),
    ("The Draco cache gains the three web servers 10% on average", "draco", _draco_helps),
]


def judge_claims(stored: Mapping[str, Report]) -> Report:
    """A verdict on each claim, from the reports of the experiments that have run."""
    columns = dict.fromkeys(["claim", "verdict", "why", "results"], "")
    report = Report("The paper's claims", columns, notes=[_NOTE])
    for claim, experiments, judge in _CLAIMS:
        names = experiments.split()
        try:
            word, why = judge({name: stored.get(name) or Report(name, {}) for name in names})
        except Missing as missing:
            word, why = verdicts.NOT_MEASURED, f"The results lack {missing}."
        files = [f"{name}.md" for name in names]
        report.rows.append({"claim": claim, "verdict": word, "why": why, "results": files})
    _note_commits(stored, report)
    return report


def _note_commits(stored: Mapping[str, Report], report: Report) -> None:
    by_commit: dict[str, dict[str, None]] = {}
    for name, each in stored.items():
        report.machine, report.made_with = each.machine, {WHOLE: each.made_with[WHOLE]}
        for made in each.made_with.values():
            by_commit.setdefault(made["commit"], {})[name] = None
    if len(by_commit) > 1 or any(UNCOMMITTED in commit for commit in by_commit):
        listed = "; ".join(f"{', '.join(names)} from {at}" for at, names in by_commit.items())
        warning = f"these results are not all from one clean commit ({listed}); run them again"
        _LOG.warning(warning)
        report.notes.insert(0, f"Warning: {warning}.")
