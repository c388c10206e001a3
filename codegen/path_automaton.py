"""The patterns of all path rules as one automaton: the table that kernel/bpf/paths.bpf.c walks."""

import struct
from array import array
from collections.abc import Sequence
from typing import NamedTuple

from syslace.codegen.maps import CALLS_PER_PHASE
from syslace.policy.errors import SyslaceError
from syslace.policy.families import Selector, selectors_of
from syslace.policy.paths import PATH_ARGUMENTS
from syslace.policy.rules import Rules, with_path_denials
from syslace.policy.syscalls import NUMBERS

__all__ = ["PathTables", "compile_paths"]

# As in kernel/bpf/paths.bpf.c.
_STATES = 4096
_PADDING = 1 << 16
_NO_ARGUMENT = 6
_CALL = struct.Struct("<3H2x")
_OUTCOME = struct.Struct("<3I4x")

_MAX_GROUPS = 32
_MAX_TEXT = 16_384
_STAR, _ONE = b"*?"
_CONTINUATION_BYTES = range(0x80, 0xC0)

# Patterns that share a bit, which is set if any of them matches.
_Group = tuple[str, ...]


class PathTables(NamedTuple):
    """`table` is a `struct path_tables`, or empty if no rule has a path."""

    table: bytes
    bits: dict[_Group, int]

    def masks(self, selector: Selector) -> tuple[int, int]:
        """The bit that `may_match` must have, and the one that `must_match` must lack, or 0."""
        wanted, excepted = _groups_of(selector)
        return self.bits.get(wanted, 0), self.bits.get(excepted, 0)


def compile_paths(rules: Rules) -> PathTables:
    """Raises SyslaceError if the patterns do not fit."""
    selectors = [
        selector
        for phase in dict.fromkeys(rule.phase for rule in rules)
        for rule in with_path_denials(rules, phase)
        for _, selector in selectors_of(rule)
        if any(_groups_of(selector))
    ]
    groups = sorted({group for selector in selectors for group in _groups_of(selector) if group})
    if not groups:
        return PathTables(b"", {})
    _check_size(groups)
    table = _calls({selector.syscall for selector in selectors}) + _automaton(_Places(groups))
    return PathTables(table, {group: 1 << at for at, group in enumerate(groups)})


def _groups_of(selector: Selector) -> tuple[_Group, _Group]:
    return () if selector.path is None else (selector.path,), selector.unless_paths


def _check_size(groups: Sequence[_Group]) -> None:
    if len(groups) > _MAX_GROUPS:
        raise SyslaceError(
            f"the path rules need {len(groups)} tests, and {_MAX_GROUPS} fit: one for each pattern "
            "of a [[deny]], and one for each call's list of [[allow]] rules; use fewer patterns"
        )
    if sum(len(pattern.encode()) for group in groups for pattern in group) > _MAX_TEXT:
        raise SyslaceError(
            f"the patterns of the path rules come to over {_MAX_TEXT >> 10} KiB; "
            'cover a whole folder with one, as in "/srv/*"'
        )


def _calls(names: set[str]) -> bytes:
    """A `struct path_call` for each number. A form with no path counts as having an empty one."""
    table = bytearray(_CALL.size * CALLS_PER_PHASE)
    for name in names:
        indexes = PATH_ARGUMENTS.get(name, (_NO_ARGUMENT,))
        _CALL.pack_into(table, _CALL.size * NUMBERS[name], len(indexes), indexes[0], indexes[-1])
    return bytes(table)


class _Places:
    """Each place in each pattern is one bit, so that a number is a set of places.

    A place follows each byte or `?`. A `*` makes the place before it keep any byte.
    """

    def __init__(self, groups: Sequence[_Group]) -> None:
        # By byte: the places that it leads to from the one before, and those that it stays in.
        self.entered, self.kept = [0] * 256, [0] * 256
        self.start = self.ends = 0
        self.of_group: list[int] = []
        ones = stars = 0
        place = 1
        for group in groups:
            first = place
            for pattern in group:
                self.start |= place
                for byte in pattern.encode():
                    if byte == _STAR:
                        stars |= place
                        continue
                    place <<= 1
                    if byte == _ONE:
                        ones |= place
                    else:
                        self.entered[byte] |= place
                self.ends |= place
                place <<= 1
            self.of_group.append(place - first)
        for byte in range(256):
            self.kept[byte] = stars
            (self.kept if byte in _CONTINUATION_BYTES else self.entered)[byte] |= ones
        # From these, whatever follows matches.
        self.settled = self.ends & stars

    def simplified(self, places: int) -> int:
        """A group that is settled needs just one place, and always the same."""
        for group in self.of_group if places & self.settled else ():
            if places & (settled := group & self.settled):
                places = places & ~group | settled & -settled
        return places

    def groups_in(self, places: int) -> int:
        return sum(1 << at for at, group in enumerate(self.of_group) if places & group)


def _automaton(places: _Places) -> bytes:
    """The outcome of each state, and then its successor for each byte. The first state is 0."""
    states = [places.simplified(places.start)]
    numbers = {states[0]: 0}
    moves = list(zip(places.entered, places.kept, strict=True))
    columns = {move: array("H") for move in moves}
    for state in states:
        advanced = state << 1
        for (entered, kept), column in columns.items():
            reached = advanced & entered | state & kept
            if (number := numbers.get(reached)) is None:
                simple = places.simplified(reached)
                number = numbers[reached] = numbers.setdefault(simple, len(states))
                if number == len(states):
                    states.append(simple)
            column.append(number * column.itemsize)
        if len(states) > _STATES:
            raise SyslaceError(
                f"the patterns of the path rules need over {_STATES} states; "
                "use fewer or shorter ones, above all of those with a * before their end"
            )
    outcomes = b"".join(
        _OUTCOME.pack(*map(places.groups_in, (state & places.ends, state, state & places.settled)))
        for state in states
    )
    rows = (columns[move].tobytes().ljust(2 * _STATES, b"\0") for move in moves)
    return b"".join([outcomes.ljust(_OUTCOME.size * _STATES, b"\0"), *rows, bytes(_PADDING)])
