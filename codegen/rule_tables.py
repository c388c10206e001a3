"""The user's rules as the tables by which a supervisor enforces them."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from syslace.codegen.maps import CALLS_PER_PHASE
from syslace.policy.families import Selector, hidden_by, selectors_of
from syslace.policy.rules import Deny, Limit, Rule, Rules, Serialize, in_phase
from syslace.policy.rules_form import describe_rule
from syslace.policy.syscalls import NUMBERS

__all__ = ["Entry", "compile_rules"]


class _Kind(IntEnum):
    DENY = 0
    HIDE = 1
    LIMIT = 2
    SERIALIZE = 3


class Entry(NamedTuple):
    """`struct plan_rule` in runtime/supervisor/plan.h."""

    kind: int
    kills: bool = False
    calls: int = 0
    milliseconds: int = 0
    text: str = ""


def compile_rules(rules: Rules, phases: Sequence[str]) -> tuple[list[Entry], list[tuple[int, ...]]]:
    """The rules, and the words of each `struct plan_selector`, for phases with those names."""
    entries = {rule: entry for rule in rules if (entry := _entry(rule))}
    # Of the rules that refuse a call, the first is applied, so those that kill come first.
    ordered = sorted(entries, key=lambda rule: not entries[rule].kills)
    hiding = len(ordered)
    selectors = []
    for index, phase in enumerate(phases):
        for number, rule in enumerate(ordered):
            if rule.phase in (None, phase):
                selectors += [_words(index, number, *found) for found in selectors_of(rule)]
        for name in hidden_by(in_phase(rules, phase)):
            selectors.append(_words(index, hiding, 0, Selector(name, ())))
    return [*map(entries.__getitem__, ordered), Entry(_Kind.HIDE)], sorted(selectors)


def _entry(rule: Rule) -> Entry | None:
    text = describe_rule(rule)
    if isinstance(rule, Deny):
        return Entry(_Kind.DENY, rule.kills, text=text)
    if isinstance(rule, Limit):
        return Entry(_Kind.LIMIT, rule.kills, rule.count, rule.window or 0, text)
    if isinstance(rule, Serialize):
        return Entry(_Kind.SERIALIZE, milliseconds=rule.timeout, text=text)
    return None


def _words(phase: int, rule: int, side: int, selector: Selector) -> tuple[int, ...]:
    masks, values = [0] * 6, [0] * 6
    for index, mask, value in selector.conditions:
        masks[index], values[index] = mask, value
    return phase * CALLS_PER_PHASE + NUMBERS[selector.syscall], rule, side, *masks, *values
