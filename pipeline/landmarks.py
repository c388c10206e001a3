"""Names a trigger's place by its symbols, and finds it again by them in a new build."""

from dataclasses import replace

from syslace.analyzer import code
from syslace.analyzer.analysis import Analysis
from syslace.policy.profile import Origin, Trigger

__all__ = ["find_again", "with_landmarks"]


def with_landmarks(analysis: Analysis, trigger: Trigger) -> Trigger:
    if not isinstance(trigger.at, Origin):
        return trigger
    callee = _callee(analysis, analysis.blocks_at(trigger.at)[-1])
    return replace(trigger, function=analysis.name_at(trigger.at), callee=callee)


def find_again(analysis: Analysis, trigger: Trigger, file: str) -> Trigger | None:
    """The trigger in the new build of its `file`, if just one call there fits its symbols."""
    module = analysis.linked.module_named(file)
    if module is None or trigger.callee is None:
        return None
    calls = (block for block in analysis.reach.of_kind(code.CALLS) if block in module.blocks)
    places = {
        place
        for block in calls
        if analysis.name_at(place := analysis.linked.last(block)) == trigger.function
        and _callee(analysis, block) == trigger.callee
    }
    return replace(trigger, at=places.pop(), stack=()) if len(places) == 1 else None


def _callee(analysis: Analysis, call: int) -> str | None:
    callee = analysis.linked.sole_callee(call)
    return None if callee is None else analysis.name_at(analysis.linked.start(callee))
