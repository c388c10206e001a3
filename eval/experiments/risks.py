"""How many known kernel bugs each server's policy keeps out of reach, by its compiled bytes."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from syslace.base.errors import SyslaceError
from syslace.codegen.stages import stages_of
from syslace.eval.experiments.settings import Settings
from syslace.eval.harness.packages import package_versions
from syslace.eval.harness.server import Server
from syslace.eval.harness.syslace_cli import SYSLACE, learn_server, server_program
from syslace.eval.harness.workdir import Workdir
from syslace.eval.reach.classic_filter import passing
from syslace.eval.reach.defaults import DEFAULTS, risks_left, ways_left
from syslace.eval.reach.supervised import Plan
from syslace.eval.reach.ways_in import (
    BUGS,
    POWERS,
    Probe,
    gets_through,
    open_ways,
    out_of_reach,
)
from syslace.eval.results.failure import Failure
from syslace.eval.results.report import Report, Row
from syslace.eval.subjects.libseccomp import compile_oci
from syslace.policy.arch import Architecture, host_architecture
from syslace.policy.arguments import seen_predicates
from syslace.policy.exposure import unclosed_risks
from syslace.policy.files.profile_file import load_profile
from syslace.policy.predicates import contains
from syslace.policy.profile import SERVING, Phase
from syslace.policy.refusals import lock_down
from syslace.policy.risks import RISKS
from syslace.policy.rules import Condition

__all__ = ["run"]

_COLUMNS = [
    *("server", "lockdown", "run", "run_at_worst", "worst_phases", "cbpf", "oci", "static_oci"),
    *("open_in_serving", "risks_closed", "risks_open", "serving_can", "benchmark_did"),
]
_NOTES = (
    f"Each figure counts the bugs, of kernelCTF's {BUGS}, whose way in is closed for every value "
    "of the arguments and from every instruction. The bugs' grouping by way in is model-labelled. "
    "`run` is for `serving`, and `run at worst` for the phase that closes the least. "
    "`oci` also refuses whatever Docker's default does, so it can close more than `run`. "
    "`static oci` is the export of a profile that was made with no trace.",
    "The bugs are those of 2023 to 2025 with metadata in Google's kernelCTF programme "
    "(https://github.com/google/security-research, commit 51f6c632).",
    f"`risks closed` is of syslace's {len(RISKS)}, in `serving`. The last two rows are what a "
    "service has with no profile of its own, from syslace's model of Docker's default and from "
    "this host's systemd. They are judged on the low halves of the arguments, which favours them.",
    "The last two columns are for `serving` under `run`. `exec` is `execve` or `execveat`, "
    "`mprotect` is that call with `PROT_EXEC`, and `anonymous` is any call that makes anonymous or "
    "writable memory executable.",
)


def run(settings: Settings) -> Report:
    report = Report("Kernel bugs out of reach", dict.fromkeys(_COLUMNS, ""), notes=list(_NOTES))
    with tempfile.TemporaryDirectory() as folder:
        settings.add_rows(report, partial(_measure, workdir=Workdir(Path(folder))))
    architecture = host_architecture()
    for name, default in DEFAULTS.items():
        try:
            allows = default(architecture)
        except SyslaceError as error:
            report.skip(name, str(error))
            continue
        ways = ways_left(allows)
        scores = {"run": out_of_reach(ways), "open_in_serving": ways}
        report.rows.append({"server": name, **scores, **_risks(risks_left(allows, architecture))})
    report.versions |= package_versions(["systemd", "libseccomp2"])
    return report


def _risks(left: list[str]) -> Row:
    return {"risks_closed": len(RISKS) - len(left), "risks_open": left}


def _measure(server: Server, workdir: Workdir) -> Iterator[Row]:
    path = learn_server(server, workdir / "profile.json").path
    profile = load_profile(path)
    program, architecture = server_program(server, profile), profile.architecture
    if SERVING not in program.phases:
        raise Failure("no serving phase was found")
    did = [name for name in POWERS if _was_seen(program.phases[SERVING], POWERS[name])]
    workdir.tool(*SYSLACE, "generate", server.program, "--force", "-o", "static.json")
    for options in ([], ["--lockdown"]):
        enforced = lock_down(profile) if options else profile
        plan, phase = Plan(enforced), server_program(server, enforced).phases[SERVING]
        stages = {stage.key: partial(plan.passing, stage.number) for stage in stages_of(enforced)}
        ways = {key: open_ways(stage, architecture) for key, stage in stages.items()}
        serving = program.path, SERVING
        worst = min(map(out_of_reach, ways.values()))
        exports = {form: [path.name, "--format", form, *options] for form in ("cbpf", "oci")}
        if not options:
            exports["static_oci"] = ["static.json", "--format", "oci"]
        exported = {name: _open_in(workdir, words, architecture) for name, words in exports.items()}
        yield {
            "server": server.name,
            "lockdown": bool(options),
            "run": out_of_reach(ways[serving]),
            "run_at_worst": worst,
            "worst_phases": [
                name if owner == program.path else f"{name} of {Path(owner).name}"
                for (owner, name), each in ways.items()
                if out_of_reach(each) == worst < out_of_reach(ways[serving])
            ],
            **{name: out_of_reach(each) for name, each in exported.items()},
            "open_in_serving": ways[serving],
            **_risks(unclosed_risks(phase)),
            **{f"open_in_{name}": each for name, each in exported.items()},
            "serving_can": [
                name for name in POWERS if gets_through(stages[serving], POWERS[name], architecture)
            ],
            "benchmark_did": did,
        }


def _open_in(workdir: Workdir, words: Sequence[str], architecture: Architecture) -> list[str]:
    """The ways in that the output of `syslace export WORDS` leaves open."""
    output = workdir / "exported"
    output.unlink(missing_ok=True)
    workdir.tool(*SYSLACE, "export", *words, "-o", output)
    data = output.read_bytes()
    program = compile_oci(json.loads(data)) if "oci" in words else data
    return open_ways(partial(passing, program), architecture)


def _was_seen(phase: Phase, probes: Sequence[Probe]) -> bool:
    return any(
        contains(tuple(Condition(index, *bits) for index, bits in arguments.items()), seen)
        for call, arguments in probes
        if call in phase.calls
        for seen in seen_predicates(phase.calls[call])
    )
