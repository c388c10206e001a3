"""Which risks a phase leaves open, once its rules and refusals have had their say."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from enum import StrEnum

from syslace.policy.arguments import predicates_of, seen_predicates
from syslace.policy.families import selectors_of
from syslace.policy.predicates import Predicate, both, not_within, overlap, without
from syslace.policy.profile import Cause, Phase
from syslace.policy.refusals import feature_of, refusals_of
from syslace.policy.risks import RISKS, Risk, Use
from syslace.policy.rules import Deny, Rules, has_path
from syslace.policy.syscalls.groups import IO_URING

__all__ = [
    "State",
    "absent_errnos",
    "closers",
    "gained",
    "open_arguments",
    "openings",
    "risk_state",
    "risk_states",
    "seen_uses",
    "unclosed_risks",
]

_MAX_PIECES = 1000


class State(StrEnum):
    """How far a phase has a risk: not at all, as far as analysis can tell, or in a traced run."""

    CLOSED = "closed"
    REACHABLE = "reachable"
    SEEN = "seen"


def risk_states(phase: Phase, rules: Rules) -> dict[str, State]:
    """The state of each risk. `rules` are those that hold in the phase."""
    return {name: risk_state(phase, rules, risk) for name, risk in RISKS.items()}


def unclosed_risks(phase: Phase) -> list[str]:
    """The names of the risks that the phase has before any rule."""
    return [name for name, state in risk_states(phase, ()).items() if state != State.CLOSED]


def risk_state(phase: Phase, rules: Rules, risk: Risk) -> State:
    if next(openings(phase, rules, risk), None) is None:
        return State.CLOSED
    return State.SEEN if any(seen_uses(phase, rules, risk)) else State.REACHABLE


def openings(phase: Phase, rules: Rules, risk: Risk) -> Iterator[tuple[str, Predicate]]:
    """The calls and arguments that belong to the risk and pass. There may be very many."""
    return ((call, left) for call, _, left in _openings(phase, rules, risk))


def gained(
    new: Iterable[tuple[str, Predicate]], old: Iterable[tuple[str, Predicate]]
) -> Iterator[tuple[str, Predicate]]:
    """Those of the `new` openings that let something through which none of the `old` does."""
    before, after = list(old), list(dict.fromkeys(new))
    for call in dict.fromkeys(name for name, _ in after):
        now, was = ([p for name, p in side if name == call] for side in (after, before))
        yield from ((call, predicate) for predicate in not_within(now, was))


def open_arguments(phase: Phase, rules: Rules, risk: Risk) -> dict[str, set[Predicate]]:
    """By call, the phase's allowed arguments of which some part belongs to the risk and passes."""
    found: dict[str, set[Predicate]] = {}
    for call, allowed, _ in _openings(phase, rules, risk):
        found.setdefault(call, set()).add(allowed)
    return found


def seen_uses(phase: Phase, rules: Rules, risk: Risk) -> Iterator[tuple[str, Predicate]]:
    """The calls and arguments that a trace showed in the phase, belong to the risk, and pass."""
    return (
        (use.call, seen)
        for use in risk.uses
        if use.call in phase.calls
        for seen in seen_predicates(phase.calls[use.call])
        if use.contains(seen) and _unrefused(seen, *_obstacles(phase, rules, use.call))
    )


def closers(phase: Phase, rules: Rules, risk: Risk) -> list[Deny | Cause]:
    """The rules, and the causes of the refusals, that take some of the risk from the phase.

    A risk that is closed with none of these is closed by the phase's set and tuples alone.
    """
    allowed = list(
        openings(
            replace(phase, absent=frozenset(), withheld=(), unloaded_only=frozenset()), (), risk
        )
    )
    # A call that a rule denies whole has left the set.
    calls = {use.call for use in risk.uses}
    denials = [
        rule
        for rule in rules
        if isinstance(rule, Deny) and not has_path(rule)
        if any(
            (s.syscall in calls and not s.conditions)
            or any(call == s.syscall and overlap(p, s.conditions) for call, p in allowed)
            for _, s in selectors_of(rule)
        )
    ]
    causes: list[Cause] = []
    for refusal in (refusal for refusal in refusals_of(phase) if refusal.risk == risk.name):
        use = refusal.use
        if any(call == use.call and use.overlaps(p) for call, p in allowed):
            causes.append(refusal.cause)
            allowed = [(call, p) for call, p in allowed if call != use.call or not use.contains(p)]
    return [*denials, *dict.fromkeys(causes)]


def absent_errnos(phase: Phase) -> dict[str, list[int]]:
    """The absent features that the phase can ask for, each with the errnos that answer it."""
    errnos: dict[str, set[int]] = {}
    for refusal in refusals_of(phase):
        if feature := feature_of(refusal):
            errnos.setdefault(feature, set()).add(refusal.use.errno)
    return {feature: sorted(numbers) for feature, numbers in errnos.items()}


def _openings(phase: Phase, rules: Rules, risk: Risk) -> Iterator[tuple[str, Predicate, Predicate]]:
    """Each call, allowed arguments of it, and a part of those that is the risk's and passes."""
    possible = phase.possible
    for use in risk.uses:
        if use.call in possible and (use.call not in IO_URING or phase.opens(use.call)):
            denied, refused = _obstacles(phase, rules, use.call)
            for piece in use.pieces():
                for allowed in predicates_of(possible[use.call], piece):
                    left = _unrefused(both(allowed, piece), denied, refused)
                    yield from ((use.call, allowed, predicate) for predicate in left)


def _obstacles(phase: Phase, rules: Rules, call: str) -> tuple[list[Predicate], list[Use]]:
    """The arguments of the call that a rule denies, and its uses that the phase refuses."""
    denials = (rule for rule in rules if isinstance(rule, Deny) and not has_path(rule))
    denied = [s.conditions for rule in denials for _, s in selectors_of(rule) if s.syscall == call]
    return denied, [refusal.use for refusal in refusals_of(phase) if refusal.use.call == call]


def _unrefused(
    predicate: Predicate, denied: list[Predicate], refused: list[Use]
) -> Sequence[Predicate]:
    left = _less([predicate], denied)
    for use in refused:
        inside = (both(p, use.conditions) for p in left if overlap(p, use.conditions))
        spared = [both(p, each) for p in inside for each in use.excepts if overlap(p, each)]
        left = _less(left, [use.conditions]) + spared
    return left


def _less(predicates: list[Predicate], holes: list[Predicate]) -> list[Predicate]:
    """Where the rest is too much to list, it errs on the side of open."""
    rest = without(predicates, sorted(holes, key=len), _MAX_PIECES)
    return predicates if rest is None else rest
