"""What the operator scenarios break when the profile holds only what a benchmark did."""

import tempfile
from pathlib import Path

from syslace.eval.experiments.settings import Settings
from syslace.eval.harness.network import enter_private_network
from syslace.eval.harness.server import Server
from syslace.eval.harness.syslace_cli import LOG_NAME, confined, learn_server, read_log
from syslace.eval.harness.workdir import Workdir
from syslace.eval.results.report import Report, Row
from syslace.policy.profile import SERVING

__all__ = ["run"]


def run(settings: Settings) -> Report:
    columns = ["server", "serving", "steps", "broken", "broken_steps", "denied_calls"]
    report = Report("Operator scenarios under a traced profile", dict.fromkeys(columns, ""))
    report.notes.append(
        "Each scenario runs with `--audit`, so that one denial does not hide the next. A step is "
        "broken if the server makes a call outside its phase's set during it, which may be work "
        "that an earlier step left. Calls that the check for an answer after each step is denied "
        "anyway break no step. Origins and order are not counted."
    )
    with tempfile.TemporaryDirectory() as folder:
        settings.add_rows(report, lambda server: [_measure(server, Path(folder, "profile.json"))])
    return report


def _measure(server: Server, path: Path) -> Row:
    learned = learn_server(server, path, "--mode", "traced")
    enter_private_network()
    broken = []
    with (
        server.prepared() as (workdir, command),
        confined(server, workdir, command, learned.path, "--audit") as instance,
    ):
        server.wait_for_answer(instance)
        denied = _denied_calls(workdir)
        of_the_check = set(denied)
        for step in server.steps:
            step(instance)
            earlier, denied = len(denied), _denied_calls(workdir)
            if not of_the_check.issuperset(denied[earlier:]):
                broken.append(step.__name__.replace("_", " "))
    return {
        "server": server.name,
        "serving": len(learned.program.phases[SERVING].calls),
        "steps": len(server.steps),
        "broken": len(broken),
        "broken_steps": broken,
        "denied_calls": sorted(set(denied)),
    }


def _denied_calls(workdir: Workdir) -> list[str]:
    return [entry["syscall"] for entry in read_log(workdir / LOG_NAME) if entry["rule"] == "set"]
