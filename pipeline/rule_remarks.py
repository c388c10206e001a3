"""Where a user's rule does less, or more, than it seems to."""

from collections.abc import Iterator
from functools import cache

from syslace.policy.families import hidden_by, relatives_of, selectors_of
from syslace.policy.paths import ON_DESCRIPTORS, PATH_ARGUMENTS, path_matches
from syslace.policy.profile import Call, Phase, Profile
from syslace.policy.rules import Allow, Condition, Deny, Rule, has_path, in_phase, with_path_denials
from syslace.policy.syscalls import IO_URING, VDSO_FALLBACKS

__all__ = ["remarks_on"]


def _phases_under(rule: Rule, profile: Profile) -> list[Phase]:
    return [
        phase
        for program in profile.programs
        for name, phase in program.phases.items()
        if rule.phase in (None, name)
    ]


def remarks_on(rule: Rule, before: Profile, after: Profile) -> Iterator[str]:
    old, new = _phases_under(rule, before), _phases_under(rule, after)
    if not new:
        yield f"has no effect: the profile has no phase {rule.phase}"
        return
    names, allowed = _names_under(rule), {name for phase in new for name in phase.possible}
    if isinstance(rule, Allow):
        yield from _remarks_on_allow(rule, old, new)
        if has_path(rule):
            yield from _remarks_on_path_list(rule, after, allowed)
    elif ways := _ways_around(rule, after, allowed):
        yield ways
    elif not isinstance(rule, Deny) and names.isdisjoint(allowed):
        yield "has no effect: the profile does not allow the call; add an [[allow]] rule"
    elif names & VDSO_FALLBACKS:
        yield "does not cover the calls that the vDSO answers without entering the kernel"
    if isinstance(rule, Deny) and rule.path is not None and not path_matches("", [rule.path]):
        for name in sorted(names & allowed - PATH_ARGUMENTS.keys()):
            yield f"does not cover {name}, which takes a descriptor in place of a path"


@cache
def _names_under(rule: Rule) -> set[str]:
    """The calls that the rule restricts or hides. An `allow` does so only with a path."""
    rules = with_path_denials((rule,), rule.phase)
    named = {s.syscall for r in rules if not isinstance(r, Allow) for _, s in selectors_of(r)}
    return named | hidden_by(rules)


def _ways_around(rule: Rule, profile: Profile, allowed: set[str]) -> str:
    """Names the allowed relatives of the rule's calls that no rule of its kind covers."""
    names = _names_under(rule)
    relatives = {other for name in names for other in relatives_of(name)} & allowed - names
    for other in in_phase(profile.rules, rule.phase) if relatives else ():
        if other.kind == rule.kind:
            relatives -= _names_under(other)
    ways = ", ".join(sorted(relatives))
    return ways and f"does not cover {ways}, which can do the same; write a rule for that too"


def _remarks_on_path_list(rule: Allow, profile: Profile, allowed: set[str]) -> Iterator[str]:
    if ways := _ways_around(rule, profile, allowed):
        yield ways
    for name in sorted(_names_under(rule) & allowed & ON_DESCRIPTORS):
        lists = (r for r in in_phase(profile.rules, rule.phase) if isinstance(r, Allow))
        paths = (r.path for r in lists if r.path is not None and name in _names_under(r))
        if not path_matches("", paths):
            yield f'refuses {name} on a descriptor; to allow that, add a rule with path = ""'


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
