"""Picks the places where start-up ends, and works out what can run after each."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from syslace.analyzer.analysis import Analysis
from syslace.analyzer.continuation import Scope
from syslace.policy.errors import SyslaceError
from syslace.policy.profile import (
    MASTER,
    MAX_ADDRESS_TRIGGERS,
    SERVING,
    Origin,
    Trigger,
    parse_place,
)
from syslace.policy.trace import Wait

__all__ = ["Choice", "automatic_triggers", "check_trigger", "named_triggers", "scopes_after"]

_LOG = logging.getLogger("syslace")


class Choice(NamedTuple):
    """`stack` holds the calls that were seen under way at the trigger."""

    trigger: Trigger
    stack: tuple[int, ...] = ()


def check_trigger(text: str) -> None:
    if not text.startswith("function:"):
        parse_place(text)


def named_triggers(analysis: Analysis, text: str) -> list[Choice]:
    places: list[Origin | str]
    if text.startswith("function:"):
        places = list(_functions_named(analysis, text.removeprefix("function:")))
    else:
        place = parse_place(text)
        if isinstance(place, Origin):
            place = place._replace(file=analysis.root.resolve(place.file))
        places = [place]
    reachable = [place for place in places if analysis.blocks_at(place)]
    if not reachable:
        raise SyslaceError(
            f"{analysis.linked.executable.path} never reaches the trigger {text}; check it, "
            "and if the file is stripped, write address:FILE+OFFSET or syscall:NAME"
        )
    return [
        Choice(Trigger(SERVING, at, any_thread=True)) for at in reachable[:MAX_ADDRESS_TRIGGERS]
    ]


def _functions_named(analysis: Analysis, name: str) -> list[Origin]:
    for module in analysis.linked.modules:
        if addresses := analysis.names(module).addresses_of(name):
            return [module.origin(address) for address in addresses]
    return []


def automatic_triggers(analysis: Analysis, waits: Iterable[tuple[str, Wait]]) -> list[Choice]:
    # Only learning needs the unwinder, and its library is slow to import.
    from syslace.analyzer.stack import calls_under_way

    def unwind(wait: Wait) -> tuple[int, ...]:
        return tuple(calls_under_way(analysis.linked, wait.snapshot)) if wait.snapshot else ()

    distinct = dict.fromkeys((phase, wait.call, unwind(wait)) for phase, wait in waits)
    inherited = {call for phase, _, stack in distinct if phase == MASTER for call in stack}
    choices: dict[Origin | str, Choice] = {}
    # Where a master and its workers share a place, it leads to `serving`.
    for phase, call, stack in sorted(distinct, key=lambda wait: wait[0] != SERVING):
        shared = inherited if phase == SERVING else set()
        choice = _best_place(analysis, phase, stack, shared) or Choice(Trigger(phase, call))
        if analysis.linked.has_go:
            # Which thread waits where is up to the scheduler.
            choice = Choice(replace(choice.trigger, any_thread=True))
        if analysis.blocks_at(choice.trigger.at):
            choices.setdefault(choice.trigger.at, choice)
    kept = sorted(choices.values(), key=lambda choice: choice.trigger.phase != MASTER)
    if len(kept) > MAX_ADDRESS_TRIGGERS:
        _LOG.warning(
            f"processes wait in {len(kept)} places, and {MAX_ADDRESS_TRIGGERS} can be triggers; "
            "the others stay in the phase that they were forked in"
        )
    return kept[:MAX_ADDRESS_TRIGGERS]


def _best_place(
    analysis: Analysis, phase: str, stack: tuple[int, ...], shared: set[int]
) -> Choice | None:
    """The call on the stack after which least can run.

    An inner frame may also be used during start-up, and an outer one begins too early. Frames that
    are `shared` with a master are a last resort, and of equals the C library's come last.
    """
    ranked = []
    for depth, call in enumerate(stack[1:], 1):
        place = analysis.linked.last(call)
        if blocks := analysis.blocks_at(place):
            size = analysis.continuation.after(blocks, stack[depth:]).blocks.count(1)
            in_c_library = analysis.linked.module_of(call).is_c_library
            ranked.append((call in shared, size, in_c_library, depth, place))
    if not ranked:
        return None
    *_, depth, place = min(ranked)
    return Choice(Trigger(phase, place), stack[depth:])


def scopes_after(analysis: Analysis, choices: Iterable[Choice]) -> dict[str, Scope]:
    by_phase = defaultdict(list)
    for choice in choices:
        by_phase[choice.trigger.phase].append(choice)
    scopes = {}
    for phase, group in by_phase.items():
        places = [block for choice in group for block in analysis.blocks_at(choice.trigger.at)]
        stack = [call for choice in group for call in choice.stack]
        has_stacks = all(choice.stack for choice in group)
        scopes[phase] = analysis.continuation.after(places, stack if has_stacks else ())
    return scopes
