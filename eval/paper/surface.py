"""The paper's Table 1: how many calls each phase allows, and what start-up is spared."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from syslace.eval.experiments.settings import Settings
from syslace.eval.harness.server import Server
from syslace.eval.harness.syslace_cli import SYSLACE, server_program, trace_server
from syslace.eval.reach.steps import steps_after_socket
from syslace.eval.results.failure import Failure
from syslace.eval.results.plots import Series, grouped_bars
from syslace.eval.results.report import Report, Row
from syslace.eval.results.samples import (
    check_counts,
    check_labels,
    check_shares,
)
from syslace.policy.exposure import unclosed_risks
from syslace.policy.files.profile_file import load_profile, save_profile
from syslace.policy.metrics import StartupReduction, density, origins_per_call, startup_reduction
from syslace.policy.profile import INIT, MASTER, SERVING, Phase, Program

__all__ = ["check_samples", "run", "tabulate"]

_LOG = logging.getLogger("syslace")
_SOURCES = ("paper", "hybrid", "static")
# The paper's figures: calls in init, in serving, and in both.
_PAPER = {
    "httpd": (71, 83, 47),
    "nginx": (52, 93, 36),
    "lighttpd": (46, 78, 25),
    "memcached": (45, 83, 27),
    "redis": (42, 84, 33),
    "bind": (75, 113, 53),
}
# Calls kept for a server's whole life, and while it serves, in the artifact that the paper cites:
# Ghavamnia, Palit, Mishra and Polychronakis, USENIX Security 2020.
_ARTIFACT = {
    "httpd": (105, 79),
    "nginx": (104, 97),
    "lighttpd": (95, 76),
    "memcached": (99, 84),
    "redis": (90, 82),
    "bind": (127, 87),
}
_COLUMNS = {
    **dict.fromkeys(["server", "mode", "init", "serving", "common", "total"], ""),
    **{"reduction": ".1%", "default_init": "", "default_reduction": ".1%", "master": ""},
    **{"transitions": "", "density": ".0%", "origins_per_call": ".1f"},
    **dict.fromkeys(["socket_then_execve", "socket_then_mprotect"], ""),
    **dict.fromkeys([f"risks_in_{phase}" for phase in (INIT, MASTER, SERVING)], ""),
}
_NOTES = (
    "`total` is the union of all phases, which stacked seccomp filters must allow from the start. "
    "The paper has only `init` and `serving`, and `common` counts the calls of both. `reduction` "
    "is 1 - `init` / `total`. A looser later phase raises it, so read it beside the sizes.",
    "`init` is the set that `--strict-init` enforces. Without that option start-up also passes its "
    "unseen calls, with a warning: `default init` counts those too, and `default reduction` is "
    "against all that then passes in any phase.",
    "Transitions, density, origins and the steps after `socket` are those of `serving`. `socket "
    "then mprotect` is for executable memory.",
    "The paper says that its sets come from the `artifact` of Ghavamnia et al., but does not print "
    "them, and that artifact's published counts are not the paper's. There, start-up is all that "
    "`main` can reach, as in `static` mode, so nothing is left to reduce. A traced start-up with a "
    "static `serving`, which is `hybrid` mode, gives start-up sets near the paper's and larger "
    "`serving` sets. The paper and the artifact worked from the "
    "source of older builds. The artifact's counts are derived from its lists of blocked calls.",
)


def run(settings: Settings) -> Report:
    report = Report("Attack surface (the paper's Table 1)", _COLUMNS)
    (settings.output / "profiles").mkdir(exist_ok=True)
    servers = settings.servers(report)
    with settings.journal("surface", len(servers)) as journal:
        for server in servers:
            keep_at = settings.output / "profiles" / f"{server.name}.json"
            with report.attempt(server.name):
                report.samples += journal.step(server.name, partial(_measure, server, keep_at))
    return report


def check_samples(samples: Sequence[Row]) -> None:
    for sample in samples:
        check_labels(sample, "server", "mode")
        check_counts(sample, "init", "serving")
        check_shares(sample, "reduction")


def tabulate(report: Report) -> None:
    report.columns, report.rows, report.notes = _COLUMNS, [], list(_NOTES)
    for name in dict.fromkeys(sample["server"] for sample in report.samples):
        if name in _PAPER:
            whole, serving = _ARTIFACT[name]
            report.rows.append(_table_1(name, "paper", *_PAPER[name]))
            report.rows.append(_table_1(name, "artifact", whole, serving, serving))
        report.rows += [sample for sample in report.samples if sample["server"] == name]
    report.attachments[".png"] = _plot(report.rows)


def _measure(server: Server, keep_at: Path) -> list[Row]:
    _LOG.info(f"learning {server.name}")
    rows = []
    with trace_server(server) as workdir:
        for mode in _SOURCES[1:]:
            options = ("--trace", "trace", "--mode", mode, "--force", "-o", "profile.json")
            workdir.tool(*SYSLACE, "generate", server.program, *options)
            profile = load_profile(workdir / "profile.json")
            if mode == "hybrid":
                save_profile(profile, keep_at)
            rows.append(_row(server, mode, server_program(server, profile)))
    return rows


def _table_1(
    server: str, mode: str, init: int, serving: int, common: int, total: int | None = None
) -> dict[str, object]:
    total = total or init + serving - common
    sizes = {"init": init, "serving": serving, "common": common, "total": total}
    return {
        "server": server,
        "mode": mode,
        **sizes,
        "reduction": StartupReduction(init, total).share,
    }


def _row(server: Server, mode: str, program: Program) -> Row:
    if SERVING not in program.phases or not (reduction := startup_reduction(program)):
        raise Failure("no serving phase was found")
    sets = {name: set(phase.calls) for name, phase in program.phases.items()}
    init, serving = sets[INIT], program.phases[SERVING]
    by_default = program.phases[INIT].possible
    ever = set(by_default).union(*sets.values())
    sizes = (len(init), len(serving.calls), len(init & sets[SERVING]), reduction.all_phases)
    return {
        **_table_1(server.name, mode, *sizes),
        "default_init": len(by_default),
        "default_reduction": StartupReduction(len(by_default), len(ever)).share,
        **steps_after_socket(serving),
        "master": len(sets[MASTER]) if MASTER in sets else None,
        "transitions": round(density(serving) * len(serving.calls) ** 2),
        "density": round(density(serving), 4),
        "origins_per_call": round(origins_per_call(serving), 2),
        **{f"risks_in_{name}": _open_risks(phase) for name, phase in program.phases.items()},
    }


def _open_risks(phase: Phase) -> list[str]:
    """Those that are left under `--strict-init`."""
    return unclosed_risks(replace(phase, unseen={}))


def _plot(rows: Sequence[Row]) -> bytes:
    servers = list(dict.fromkeys(str(row["server"]) for row in rows))

    def series(key: str, scale: int = 1) -> Series:
        values = {(row["server"], row["mode"]): row[key] * scale for row in rows}
        return {mode: [values.get((server, mode)) for server in servers] for mode in _SOURCES}

    panels = {
        "Calls allowed in init": series("init"),
        "Calls allowed in serving": series("serving"),
        "Start-up reduction (%)": series("reduction", 100),
    }
    return grouped_bars(servers, panels)
