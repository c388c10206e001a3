"""Sets of argument lists, as alternatives that each compare an argument at most once."""

from collections.abc import Iterable, Iterator

from syslace.policy.rules import Condition

__all__ = ["ANY", "Terms", "overlap", "simplified", "without"]

# All must be met. They are sorted by argument.
Terms = tuple[Condition, ...]
ANY: Terms = ()


def overlap(first: Terms, second: Terms) -> bool:
    return not any(
        a.argument == b.argument and (a.value ^ b.value) & a.mask & b.mask
        for a in first
        for b in second
    )


def simplified(alternatives: Iterable[Terms]) -> list[Terms]:
    """Less each that another contains."""
    unique = sorted(set(alternatives))
    return [t for t in unique if not any(other != t and _contains(other, t) for other in unique)]


def _contains(outer: Terms, inner: Terms) -> bool:
    return all(
        any(
            a.argument == b.argument and not a.mask & ~b.mask and b.value & a.mask == a.value
            for b in inner
        )
        for a in outer
    )


def without(alternatives: list[Terms], holes: Iterable[Terms], limit: int) -> list[Terms] | None:
    """What meets an alternative and no hole, or None if that takes over `limit` alternatives."""
    for hole in holes:
        if len(alternatives) > limit:
            break
        alternatives = [piece for terms in alternatives for piece in _around(terms, hole)]
    return alternatives if len(alternatives) <= limit else None


def _around(terms: Terms, hole: Terms) -> Iterator[Terms]:
    """Formats have no masked "not equal", so each bit that can differ first gets a piece."""
    if not overlap(terms, hole):
        yield terms
        return
    fixed = {condition.argument: condition for condition in terms}
    for index, hole_mask, hole_value in hole:
        for bit in (1 << position for position in reversed(range(hole_mask.bit_length()))):
            _, mask, value = fixed.get(index, (index, 0, 0))
            if bit & hole_mask & ~mask:
                other = Condition(index, mask | bit, value | (bit & ~hole_value))
                yield tuple(sorted((fixed | {index: other}).values()))
                fixed[index] = Condition(index, mask | bit, value | (bit & hole_value))
