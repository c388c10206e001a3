"""How far a traced profile's matrix exceeds the observed one, and whether that is far enough."""

import signal
from functools import partial
from pathlib import Path

from syslace.eval.experiments.settings import Settings
from syslace.eval.harness.instance import Instance, started
from syslace.eval.harness.server import Server
from syslace.eval.harness.syslace_cli import (
    LOG_NAME,
    SYSLACE,
    logged_violations,
    server_program,
    trace_server,
)
from syslace.eval.results.failure import Failure
from syslace.eval.results.report import Report, Row
from syslace.pipeline.inputs.traces import load_any_trace
from syslace.pipeline.review.matrices import observed_matrices
from syslace.policy.files.profile_file import load_profile
from syslace.policy.metrics import matrix_of
from syslace.policy.profile import SERVING

__all__ = ["run"]

_RUNS = 20
_COLUMNS = dict.fromkeys(["server", "seen_calls", "observed", "allowed"], "") | {"ratio": ".2f"}
_COLUMNS |= dict.fromkeys(["runs", "passed", "violations"], "")


def run(settings: Settings) -> Report:
    report = Report("The matrix of a traced profile", _COLUMNS)
    report.notes.append(
        "`observed` and `allowed` count the transitions of `serving` among the calls that it was "
        "seen to make. Each run starts the server under `--require flow`, runs the "
        "benchmark that was traced, and stops it with SIGTERM, as the tracer did. It passes if "
        "that works, and no violation is logged."
    )
    settings.add_rows(report, lambda server: [_measure(server, settings.rounds(_RUNS))], ("nginx",))
    return report


def _measure(server: Server, runs: int) -> Row:
    with trace_server(server) as traced:
        options = ("--trace", "trace", "--mode", "traced", "-o", "profile.json")
        traced.tool(*SYSLACE, "generate", server.program, *options)
        program = server_program(server, load_profile(traced / "profile.json"))
        trace = load_any_trace(str(traced / "trace"))
        faults = [_violations(server, traced / "profile.json") for _ in range(runs)]
    observed = observed_matrices(trace, SERVING, program.path).phases[SERVING]
    serving = program.phases[SERVING]
    seen = {name for name, call in serving.calls.items() if "seen" in call.evidence}
    counts = [
        sum(len(seen.intersection(matrix.get(name, ()))) for name in seen)
        for matrix in (observed, matrix_of(serving, ()))
    ]
    return {
        "server": server.name,
        "seen_calls": len(seen),
        "observed": counts[0],
        "allowed": counts[1],
        "ratio": counts[1] / counts[0],
        "runs": runs,
        "passed": faults.count(set()),
        "violations": sorted(set().union(*faults)),
    }


def _violations(server: Server, profile: Path) -> set[str]:
    """What one run of the benchmark does that the profile forbids."""
    launcher = (*SYSLACE, "run", str(profile), "--log", LOG_NAME, "--require=flow", "--")
    with server.prepared() as (workdir, command):
        failures = set()
        try:
            with started(workdir, command, launcher) as instance:
                # A probe for an answer would be a request that the trace lacks.
                instance.wait_until(partial(_is_loaded, server, instance), "the benchmark to pass")
                instance.send(signal.SIGTERM)
                instance.wait_for_exit()
        except Failure as failure:
            failures.add(str(failure))
        return {
            f"{entry['rule']} in {entry['phase']}: {entry.get('previous')} then {entry['syscall']}"
            for entry in logged_violations(workdir)
        } or failures


def _is_loaded(server: Server, instance: Instance) -> bool:
    # Some benchmarks never end if their first connection is refused. 0A is the state LISTEN.
    if " 0A " not in Path(f"/proc/{instance.pid}/net/tcp").read_text():
        return False
    server.load(instance)
    return True
