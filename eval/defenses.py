"""The paper's Table 2: what becomes of each pattern of calls, with and without its defence."""

import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from syslace.eval.compiled import build_program
from syslace.eval.experiments import Settings
from syslace.eval.patterns import HAPPENED, PATTERNS, UNAVAILABLE, Pattern
from syslace.eval.product import LOG_NAME, SYSLACE, read_log, working_backends
from syslace.eval.report import Report
from syslace.eval.site import Failure, Site
from syslace.policy.profile import MAIN, Phase
from syslace.policy.profile_file import load_profile, save_profile
from syslace.runtime.options import EXIT_VIOLATION

__all__ = ["run"]

_ABSENT = "unavailable"
_NOTE = (
    "Each program makes its row's calls harmlessly, and reports whether they took effect. "
    "`detected` means that the process was killed but the call may have run. For `flow`, the rule "
    "is the profile's own matrix, with `--require flow`, and its absence a matrix that allows all."
)


def run(settings: Settings) -> Report:
    report = Report("Defences (the paper's Table 2)", {}, notes=[_NOTE])
    backends = working_backends(report)
    cases = [f"{backend}_{side}_rule" for backend in backends for side in ("without", "with")]
    report.columns = dict.fromkeys(["vulnerability", "pattern", "rule", "no_policy", *cases], "")
    with (
        tempfile.TemporaryDirectory() as name,
        settings.journal("defenses", len(PATTERNS)) as journal,
    ):
        build = cache(partial(build_program, folder=Path(name)))
        for pattern in PATTERNS:
            row = journal.step(
                pattern.name, partial(_try, pattern, *build(pattern.program), backends)
            )
            if row["no_policy"] == _ABSENT:
                report.skip(pattern.name, "this kernel lacks one of its calls")
            else:
                report.rows.append(row)
    return report


def _try(pattern: Pattern, binary: Path, profile: Path, backends: Sequence[str]) -> dict[str, str]:
    row = {"vulnerability": pattern.vulnerability, "pattern": pattern.name, "rule": pattern.kind}
    command = [str(binary), pattern.name]
    row["no_policy"] = _outcome(command)
    rules = binary.with_name("rules")
    rules.write_text(pattern.rules_text)
    for backend in backends if row["no_policy"] != _ABSENT else ():
        sides = {
            "without": [str(_in_any_order(profile))],
            "with": [str(profile), f"--rules={rules}", f"--require={pattern.kind}"],
        }
        for side, words in sides.items():
            launcher = [*SYSLACE, "run", *words, f"--backend={backend}", f"--log={LOG_NAME}", "--"]
            row[f"{backend}_{side}_rule"] = _outcome([*launcher, *command])
    return row


def _in_any_order(path: Path) -> Path:
    profile = load_profile(path)
    calls = profile.programs[0].phases[MAIN].calls
    free = Phase({name: replace(c, successors=frozenset(calls)) for name, c in calls.items()})
    program = replace(profile.programs[0], phases={MAIN: free})
    save_profile(replace(profile, programs=(program,)), path.with_name("any-order.json"))
    return path.with_name("any-order.json")


def _outcome(command: Sequence[str]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        result = subprocess.run(command, cwd=folder, capture_output=True, errors="replace")
        logged = read_log(Site(Path(folder), 0, None))
    if result.returncode == UNAVAILABLE:
        return _ABSENT
    if result.returncode not in (0, EXIT_VIOLATION):
        raise Failure(f"{command[-1]} failed: {result.stderr.strip()[-200:]}")
    if not all(entry["prevented"] for entry in logged):
        return "detected"
    return "happened" if result.stdout == HAPPENED else "prevented"
