"""Goes through the claims of the paper's section 7, and judges each by the results in a folder."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from syslace.eval.report import Report, Row, load_report

__all__ = ["judge_claims"]

_YES, _NO, _UNTESTED = "reproduced", "not reproduced", "not testable here"
_PAPER_SERVERS = ("httpd", "nginx", "lighttpd", "memcached", "redis", "bind")

# From an experiment's rows: whether the claim held, and why. LookupError if they lack something.
_Judge = Callable[[Sequence[Row]], tuple[bool, str]]


def _select(rows: Iterable[Row], **wanted: object) -> list[Row]:
    found = [row for row in rows if all(row.get(key) == value for key, value in wanted.items())]
    if not found:
        raise LookupError(", ".join(map(str, wanted.values())))
    return found


def _span(values: Iterable[float], form: str = ".0%") -> str:
    low, *_, high = sorted([*values] * 2)
    return f"{low:{form}} to {high:{form}}"


def _throughputs(rows: Sequence[Row], variant: str, servers: Sequence[str]) -> list[list[float]]:
    """Each server's ratio, with the ends of its interval."""
    own = (row for row in _select(rows, variant=variant) if row["server"] in servers)
    if not (ratios := [row["throughput_ratio"] for row in own if "throughput_ratio" in row]):
        raise LookupError(variant)
    return ratios


def _micro(rows: Sequence[Row], mechanism: str, key: str = "nanoseconds") -> float:
    return float(_select(rows, mechanism=mechanism)[0][key])


def _reduction(rows: Sequence[Row]) -> tuple[bool, str]:
    shares = [row["reduction"] for row in _select(rows, mode="hybrid")]
    return min(shares) >= 0.336, (
        f"With a traced start-up it is {_span(shares)}. A looser serving set raises this figure, "
        "and with a static start-up it is nil."
    )


def _defences(kind: str) -> _Judge:
    def judge(rows: Sequence[Row]) -> tuple[bool, str]:
        own = _select(rows, rule=kind)
        outcomes = [row[key] for row in own for key in row if key.endswith("_with_rule")]
        happened, prevented = (
            [row["no_policy"] for row in own].count("happened"),
            outcomes.count("prevented"),
        )
        return happened == len(own) and prevented == len(outcomes), (
            f"{happened} of {len(own)} patterns happen with no policy, and {prevented} of "
            f"{len(outcomes)} runs under the rule prevent them. "
            "They are harmless patterns, not exploits."
        )

    return judge


def _ebpf_filter_is_fast(rows: Sequence[Row]) -> tuple[bool, str]:
    names = ("eBPF at sys_enter", "cBPF tree", "cBPF list")
    ebpf, tree, as_list = (_micro(rows, name, "filter_nanoseconds") for name in names)
    return max(ebpf, tree) < as_list / 2, (
        f"The filter itself takes {ebpf:.0f} ns as eBPF, {tree:.0f} ns as a tree "
        f"and {as_list:.0f} ns as a list."
    )


def _bitmap_is_fastest(rows: Sequence[Row]) -> tuple[bool, str]:
    bitmap, tree = _micro(rows, "bitmap"), _micro(rows, "cBPF tree")
    return (
        bitmap < tree,
        f"getppid takes {bitmap:.0f} ns with it, and {tree:.0f} ns under the tree.",
    )


def _notifier_is_slow(rows: Sequence[Row]) -> tuple[bool, str]:
    times = _micro(rows, "notifier") / _micro(rows, "eBPF at sys_enter")
    return times >= 45.4 / 2, (
        f"It is {times:.0f} times slower, with the agent on the same core. "
        "Half the factor or more counts."
    )


def _ebpf_costs_what_cbpf_does(rows: Sequence[Row]) -> tuple[bool, str]:
    ebpf, cbpf = (_throughputs(rows, name, _PAPER_SERVERS) for name in ("ebpf", "stacked cBPF"))
    overlaps = all(ours[2] >= theirs[1] for ours, theirs in zip(ebpf, cbpf, strict=False))
    return overlaps, (
        f"Servers keep {_span(r[0] for r in ebpf)} of their throughput on `ebpf`, and "
        f"{_span(r[0] for r in cbpf)} under stacked cBPF. "
        "It counts if each pair of intervals overlaps. "
        "Ours checks origins and transitions too, from a tracepoint."
    )


def _agent_costs(variant: str, least: float) -> _Judge:
    def judge(rows: Sequence[Row]) -> tuple[bool, str]:
        ratios = _throughputs(rows, variant, _PAPER_SERVERS)
        return all(1 - low >= least for _, low, _ in ratios), (
            f"It costs {_span(1 - r[0] for r in ratios)}, with the agent on the server's cores. "
            f"It counts if every server's interval reaches {least:.0%}."
        )

    return judge


def _draco_helps(rows: Sequence[Row]) -> tuple[bool, str]:
    ratios = _throughputs(rows, "cache", _PAPER_SERVERS[:3])
    return all(low > 1 for _, low, _ in ratios), (
        f"Their throughput changes by {_span((r[0] - 1 for r in ratios), '+.1%')}. "
        "A cache saves the walk down a list of argument values, "
        "and syslace looks each value up in a hash anyway."
    )


_CLAIMS: list[tuple[str, str, _Judge]] = [
    ("A stateful filter spares start-up 33.6 to 55.4% of its calls", "surface", _reduction),
    ("Count limits stop the repeated calls of three CVEs", "defenses", _defences("limit")),
    ("Flow integrity stops socket, then execve or mprotect", "defenses", _defences("flow")),
    ("Serialization stops the races of three CVEs", "defenses", _defences("serialize")),
    (
        "An eBPF filter is about as fast as a cBPF tree, and beats a list",
        "micro",
        _ebpf_filter_is_fast,
    ),
    ("The constant-action bitmap is fastest", "micro", _bitmap_is_fastest),
    ("The notifier is 45 times slower than eBPF", "micro", _notifier_is_slow),
    ("On servers, eBPF costs what cBPF does", "servers", _ebpf_costs_what_cbpf_does),
    (
        "The notifier costs servers 32 to 65% of throughput",
        "servers",
        _agent_costs("notifier", 0.32),
    ),
    ("The hybrid costs 5 to 52%", "servers", _agent_costs("hybrid", 0.05)),
    ("The Draco cache gains the three web servers 10%", "draco", _draco_helps),
]
_INSIDE_SECCOMP = {
    "claim": "Inside seccomp, eBPF makes getppid take 1.36 times as long",
    "verdict": _UNTESTED,
    "why": "That takes the patched kernel, which runs only in an emulator.",
}


def judge_claims(folder: Path) -> Report:
    report = Report("The paper's claims", dict.fromkeys(["claim", "verdict", "why", "results"], ""))
    for claim, experiment, judge in _CLAIMS:
        try:
            holds, why = judge(load_report(folder / f"{experiment}.json", experiment).rows)
            verdict = _YES if holds else _NO
        except LookupError as missing:
            verdict, why = _UNTESTED, f"The experiment skipped {missing.args[0]}."
        report.rows.append(
            {"claim": claim, "verdict": verdict, "why": why, "results": f"{experiment}.md"}
        )
    report.rows.append(_INSIDE_SECCOMP)
    return report
