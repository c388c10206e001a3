"""Puts the user's rules into a finished profile."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace

from syslace.policy.errors import SyslaceError
from syslace.policy.families import relatives_of, selectors_of
from syslace.policy.profile import ArgumentRule, Call, Phase, Profile
from syslace.policy.rules import Allow, Condition, Deny, Rule, Rules, in_phase, join_rules
from syslace.policy.rules_form import describe_rule
from syslace.policy.syscalls import IO_URING, VDSO_FALLBACKS

__all__ = ["apply_rules", "check_phases", "widen_arguments"]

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
    programs = tuple(
        replace(
            program,
            phases={name: _apply(p, in_phase(rules, name)) for name, p in program.phases.items()},
        )
        for program in profile.programs
    )
    ruled = replace(profile, programs=programs, rules=rules)
    for rule in added:
        for remark in dict.fromkeys(_remarks(rule, profile, ruled)):
            _LOG.warning(f"{describe_rule(rule)} {remark}")
    return ruled


def _apply(phase: Phase, rules: Rules) -> Phase:
    for rule in rules:
        if isinstance(rule, Allow):
            for name in sorted(IO_URING) if rule.syscall in IO_URING else [rule.syscall]:
                phase = _allow(phase, name, rule.conditions)
    denied = {
        selector.syscall
        for rule in rules
        if isinstance(rule, Deny)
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


def _phases_under(rule: Rule, profile: Profile) -> list[Phase]:
    return [
        phase
        for program in profile.programs
        for name, phase in program.phases.items()
        if rule.phase in (None, name)
    ]


def _remarks(rule: Rule, before: Profile, after: Profile) -> Iterator[str]:
    """Where a rule does less, or more, than it seems to."""
    old, new = _phases_under(rule, before), _phases_under(rule, after)
    names = {selector.syscall for _, selector in selectors_of(rule)}
    if not new:
        yield f"has no effect: the profile has no phase {rule.phase}"
    elif isinstance(rule, Allow):
        yield from _remarks_on_allow(rule, old, new)
    elif ways := _ways_around(rule, after):
        yield f"does not cover {', '.join(ways)}, which can do the same; write a rule for that too"
    elif not isinstance(rule, Deny) and all(names.isdisjoint(phase.possible) for phase in new):
        yield "has no effect: the profile does not allow the call; add an [[allow]] rule"
    elif names & VDSO_FALLBACKS:
        yield "does not cover the calls that the vDSO answers without entering the kernel"


def _ways_around(rule: Rule, profile: Profile) -> list[str]:
    """The allowed relatives of the rule's calls that no rule of its kind covers."""
    relatives = {name for _, s in selectors_of(rule) for name in relatives_of(s.syscall)}
    if not relatives:
        return []
    alike = (r for r in profile.rules if r.kind == rule.kind and r.phase in (None, rule.phase))
    relatives -= {selector.syscall for other in alike for _, selector in selectors_of(other)}
    return sorted(relatives & {name for p in _phases_under(rule, profile) for name in p.possible})


def _remarks_on_allow(rule: Allow, old: list[Phase], new: list[Phase]) -> Iterator[str]:
    if rule.syscall in IO_URING:
        which = "those operations" if rule.operations else "every operation; name them to narrow it"
        yield f"opens io_uring, where no other rule applies, to {which}"
    for before, after in zip(old, new, strict=True):
        was, now = before.possible.get(rule.syscall), after.calls.get(rule.syscall)
        if now is None:
            yield "gives way to a [[deny]] rule"
        elif rule.conditions and was and not was.arguments:
            yield "does not narrow the call: the profile already allows it with any arguments"
        elif rule.conditions and _allows_more(was, now, rule.conditions):
            yield "allows other arguments too, since a profile constrains each argument by itself"


def _allows_more(was: Call | None, now: Call, conditions: tuple[Condition, ...]) -> bool:
    if now == was:
        return False
    if {(a.index, a.mask) for a in now.arguments} != {(i, mask) for i, mask, _ in conditions}:
        return True
    widened = [a for a in now.arguments if len(a.values) > 1]
    return len(widened) > 1 or (was is not None and len(was.arguments) > len(now.arguments))
