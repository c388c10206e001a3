"""The paper's Table 1: how many calls each phase allows, and what start-up is spared."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from syslace.eval.definition import Server
from syslace.eval.experiments import Settings
from syslace.eval.plots import Series, grouped_bars
from syslace.eval.product import SYSLACE, server_program, trace_server
from syslace.eval.report import Report, Row
from syslace.eval.site import Failure
from syslace.policy.figures import density, origins_per_call
from syslace.policy.profile import INIT, MASTER, SERVING, Program
from syslace.policy.profile_file import load_profile, save_profile
from syslace.policy.syscalls import DANGEROUS

__all__ = ["run"]

_LOG = logging.getLogger("syslace")
_SOURCES = ("paper", "hybrid", "static")
# Calls in init, in serving, and in both.
_PAPER = {
    "httpd": (71, 83, 47),
    "nginx": (52, 93, 36),
    "lighttpd": (46, 78, 25),
    "memcached": (45, 83, 27),
    "redis": (42, 84, 33),
    "bind": (75, 113, 53),
}
_COLUMNS = {
    **dict.fromkeys(["server", "mode", "init", "serving", "common", "total"], ""),
    **{"reduction": ".1%", "master": "", "transitions": "", "density": ".0%"},
    "origins_per_call": ".1f",
    **dict.fromkeys([f"dangerous_in_{phase}" for phase in (INIT, MASTER, SERVING)], ""),
}
_NOTES = (
    "`total` is the union of `init` and `serving`, which stacked seccomp filters must allow from "
    "the start. `reduction` is 1 - `init` / `total`. A looser `serving` raises it, so read it "
    "beside the sizes. The paper has no `master` phase, so that is left out of `total`.",
    "Transitions, density and origins are those of `serving`. `init` is the set that "
    "`--strict-init` enforces.",
)


def run(settings: Settings) -> Report:
    report = Report("Attack surface (the paper's Table 1)", _COLUMNS, notes=list(_NOTES))
    (settings.output / "profiles").mkdir(exist_ok=True)
    for server in settings.servers(report):
        _LOG.info(f"learning {server.name}")
        try:
            measured = list(_measure(server, settings.output / "profiles" / f"{server.name}.json"))
        except Failure as failure:
            report.fail(server.name, failure)
            continue
        if server.name in _PAPER:
            report.rows.append(_table_1(server, "paper", *_PAPER[server.name]))
        report.rows += measured
    if report.rows:
        report.attachments[".png"] = _plot(report.rows)
    return report


def _measure(server: Server, keep_at: Path) -> Iterator[Row]:
    with trace_server(server) as site:
        for mode in _SOURCES[1:]:
            options = ("--trace", "trace", "--mode", mode, "-o", "profile.json")
            site.tool(*SYSLACE, "generate", server.program, *options)
            profile = load_profile(site / "profile.json")
            if mode == "hybrid":
                save_profile(profile, keep_at)
            yield _row(server, mode, server_program(server, profile))


def _table_1(server: Server, mode: str, init: int, serving: int, common: int) -> dict[str, object]:
    total = init + serving - common
    sizes = {"init": init, "serving": serving, "common": common, "total": total}
    return {"server": server.name, "mode": mode, **sizes, "reduction": round(1 - init / total, 4)}


def _row(server: Server, mode: str, program: Program) -> Row:
    if SERVING not in program.phases:
        raise Failure("no serving phase was found")
    sets = {name: set(phase.calls) for name, phase in program.phases.items()}
    init, serving = sets[INIT], program.phases[SERVING]
    return {
        **_table_1(server, mode, len(init), len(serving.calls), len(init & sets[SERVING])),
        "master": len(sets[MASTER]) if MASTER in sets else None,
        "transitions": round(density(serving) * len(serving.calls) ** 2),
        "density": round(density(serving), 4),
        "origins_per_call": round(origins_per_call(serving), 2),
        **{f"dangerous_in_{name}": sorted(calls & DANGEROUS) for name, calls in sets.items()},
    }


def _plot(rows: Sequence[Row]) -> bytes:
    servers = list(dict.fromkeys(str(row["server"]) for row in rows))

    def series(key: str, scale: int = 1) -> Series:
        values = {(row["server"], row["mode"]): float(str(row[key])) * scale for row in rows}
        return {mode: [values.get((server, mode)) for server in servers] for mode in _SOURCES}

    panels = {
        "Calls allowed in init": series("init"),
        "Calls allowed in serving": series("serving"),
        "Start-up reduction (%)": series("reduction", 100),
    }
    return grouped_bars(servers, panels)
