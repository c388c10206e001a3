"""Puts the user's rules into a finished profile."""

import logging
from collections.abc import Iterable
from dataclasses import replace

from syslace.pipeline.rule_remarks import remarks_on
from syslace.policy.errors import SyslaceError
from syslace.policy.families import selectors_of
from syslace.policy.profile import ArgumentRule, Call, Phase, Profile, Program
from syslace.policy.rules import Allow, Condition, Deny, Rule, Rules, in_phase, join_rules
from syslace.policy.rules_form import describe_rule
from syslace.policy.syscalls import IO_URING

__all__ = ["apply_rules", "check_phases", "ruled_program", "widen_arguments"]

_LOG = logging.getLogger("syslace")
_USER = frozenset(["user"])


def check_phases(profile: Profile, rules: Iterable[Rule]) -> None:
    for rule in rules:
        try:
            profile.check_phase(rule.phase)
        except SyslaceError as error:
            raise SyslaceError(f"cannot apply {describe_rule(rule)}: {error}") from None


def apply_rules(profile: Profile, rules: Rules, inherited: bool = False) -> Profile:
    """`profile` with `rules` beside those that it has. Applying a rule twice changes nothing.

    A rule for a phase that the profile lacks is an error, unless it is `inherited` from an earlier
    profile. Then it is kept, with a warning.
    """
    added = [rule for rule in rules if rule not in profile.rules]
    check_phases(profile, () if inherited else added)
    rules = join_rules(profile.rules, rules)
    programs = tuple(ruled_program(program, rules) for program in profile.programs)
    ruled = replace(profile, programs=programs, rules=rules)
    for rule in added:
        for remark in dict.fromkeys(remarks_on(rule, profile, ruled)):
            _LOG.warning(f"{describe_rule(rule)} {remark}")
    return ruled


def ruled_program(program: Program, rules: Rules) -> Program:
    """With the calls that the rules add, and without those that they deny whole."""
    phases = {name: _apply(phase, in_phase(rules, name)) for name, phase in program.phases.items()}
    return replace(program, phases=phases)


def _apply(phase: Phase, rules: Rules) -> Phase:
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
    """Nothing is known of the code that makes the call, so it may come from anywhere, any time."""
    before = phase.possible.get(name)
    arguments = tuple(ArgumentRule(i, mask, frozenset([value])) for i, mask, value in conditions)
    allowed = Call(
        _USER | (before.evidence if before else frozenset()),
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
