"""One program's phases, from its analysis and whatever was observed of it."""

import logging
from collections.abc import Collection

from syslace.analyzer.analysis import Analysis
from syslace.analyzer.continuation import Scope
from syslace.pipeline.evidence import admit, keep_seen, trace_only
from syslace.pipeline.observation import Observation
from syslace.pipeline.triggers import Choice, scopes_after
from syslace.policy.profile import INIT, MAIN, MASTER, PHASES, Call, Phase, Program
from syslace.policy.trace import Step

__all__ = ["build_program"]

_LOG = logging.getLogger("syslace")
_MISSES_NAMED = 8


def build_program(
    analysis: Analysis, observation: Observation, choices: list[Choice], mode: str
) -> Program:
    linked = analysis.linked
    paths = [module.path for module in linked.modules]
    unplaced = [module.path for module in (linked.executable, analysis.loader) if module]
    everything = set().union(*observation.steps.values())
    misses: set[str] = set()

    def calls_in(scope: Scope, steps: Collection[Step]) -> dict[str, Call]:
        calls, missed = admit(analysis.calls(scope), steps, paths, unplaced)
        misses.update(missed)
        return calls

    def later_phase(calls: dict[str, Call], steps: Collection[Step]) -> Phase:
        if mode != "traced":
            return Phase(calls)
        seen = keep_seen(calls, {step.call for step in steps}, linked.has_go)
        return trace_only(Phase(seen.calls), steps, unplaced)

    whole = calls_in(analysis.whole, everything)
    if not choices:
        phases = {MAIN: later_phase(whole, everything) if everything else Phase(whole)}
    else:
        at_start = observation.steps[INIT]
        seen = observation.seen_in_init | {step.call for step in at_start}
        init = Phase(whole) if mode == "static" else keep_seen(whole, seen, linked.has_go)
        phases = {INIT: trace_only(init, at_start, unplaced) if mode == "traced" else init}
        for name, scope in scopes_after(analysis, choices).items():
            steps = observation.steps[name]
            # A master's later workers start up under its phase.
            phases[name] = later_phase(
                calls_in(scope, steps), everything if name == MASTER else steps
            )
    _report(linked.executable.path, misses)
    return Program(
        path=paths[0],
        libraries=tuple(paths[1 : linked.startup_count]),
        plugins=tuple(sorted(paths[linked.startup_count :])),
        phases={name: phases[name] for name in PHASES if name in phases},
        triggers=tuple(choice.trigger for choice in choices),
    )


def _report(path: str, misses: set[str]) -> None:
    if misses:
        named = sorted(misses)[:_MISSES_NAMED]
        more = f"; and {len(misses) - len(named)} more" if len(misses) > len(named) else ""
        _LOG.warning(
            f"the analysis of {path} missed what the run did ({'; '.join(named)}{more}). "
            "That is now allowed, but other runs may still be denied: try 'run --audit' first"
        )
