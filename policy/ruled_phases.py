"""What the user's `allow` and `deny` rules add to a phase, and take from it."""

from dataclasses import replace

from syslace.policy.families import selectors_of
from syslace.policy.profile import ArgumentRule, Call, Phase
from syslace.policy.rules import Allow, Condition, Deny, Rules
from syslace.policy.syscalls import IO_URING

__all__ = ["ruled_phase", "widen_arguments", "with_call"]

_USER = frozenset(["user"])


def ruled_phase(phase: Phase, rules: Rules) -> Phase:
    for rule in rules:
        if isinstance(rule, Allow):
            for name in sorted(IO_URING) if rule.syscall in IO_URING else [rule.syscall]:
                phase = _allow(phase, name, rule.conditions)
    denied = {
        selector.syscall
        for rule in rules
        if isinstance(rule, Deny) and rule.path is None
        for _, selector in selectors_of(rule)
        if not selector.conditions
    }
    return Phase(
        {name: call for name, call in phase.calls.items() if name not in denied},
        {name: call for name, call in phase.unseen.items() if name not in denied},
    )


def _allow(phase: Phase, name: str, conditions: tuple[Condition, ...]) -> Phase:
    arguments = tuple(ArgumentRule(i, mask, frozenset([value])) for i, mask, value in conditions)
    return with_call(phase, name, arguments, _USER)


def with_call(
    phase: Phase, name: str, arguments: tuple[ArgumentRule, ...], evidence: frozenset[str]
) -> Phase:
    """Nothing is known of the code that makes the call, so it may come from anywhere, any time."""
    before = phase.possible.get(name)
    allowed = Call(
        evidence | (before.evidence if before else frozenset()),
        frozenset([*phase.possible, name]),
        None,
        widen_arguments(before.arguments, arguments) if before else arguments,
    )

    def before_it(call: Call) -> Call:
        return replace(call, successors=call.successors | {name})

    return Phase(
        {other: before_it(call) for other, call in phase.calls.items()} | {name: allowed},
        {other: before_it(call) for other, call in phase.unseen.items() if other != name},
    )


def widen_arguments(
    old: tuple[ArgumentRule, ...], new: tuple[ArgumentRule, ...]
) -> tuple[ArgumentRule, ...]:
    """The narrowest constraints, one an argument, that pass whatever either passes."""
    return tuple(
        ArgumentRule(a.index, mask, frozenset(value & mask for value in a.values | b.values))
        for a in old
        for b in new
        if a.index == b.index and (mask := a.mask & b.mask)
    )
