"""Reads the tables that `switch` statements and computed gotos jump through."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import count

from syslace.analyzer.layout import Layout
from syslace.analyzer.x86_blocks import BlockDecoder

__all__ = ["TableReader"]

_NEAR = 1 << 16


class TableReader:
    """A table is read for as long as its entries name instructions, so it is never cut short."""

    def __init__(self, layout: Layout, decoder: BlockDecoder) -> None:
        self._layout, self._decoder = layout, decoder
        self._boundaries: dict[int, frozenset[int]] = {}
        self.known_data: list[int] = []

    def is_instruction(self, address: int) -> bool:
        """Whether an instruction starts at `address`, in a function with known bounds."""
        function = self._layout.function_at(address)
        if function is None:
            return False
        if function not in self._boundaries:
            decoded = self._decoder.between(function, self._layout.bounds[function])
            self._boundaries[function] = frozenset(instruction.ip for instruction in decoded)
        return address in self._boundaries[function]

    def targets(self, table: int, jump: int) -> tuple[int, ...]:
        """What the jump at `jump` can reach if `table` is its table; nothing if it is no table."""
        for width in (4, 8):
            targets = set(self._entries(table, width, jump))
            function = self._layout.function_at(jump)
            inside = (
                t for t in targets if t != function and self._layout.function_at(t) == function
            )
            # A compiler may put every case in a part of its own, each with its own bounds.
            if any(inside) or (width == 4 and function is not None and len(targets) > 2):
                return tuple(sorted(targets))
        return ()

    def _entries(self, table: int, width: int, jump: int) -> Iterator[int]:
        layout = self._layout
        bounded = layout.function_at(jump) is not None
        # With no function bounds to check entries against, a table ends at the next known datum.
        after = bisect_right(self.known_data, table)
        following = self.known_data[after : after + 1]
        for at in count(table, width):
            entry = layout.elf.read(at, width)
            if len(entry) < width or (not bounded and following and at >= following[0]):
                return
            if width == 4:
                target = table + int.from_bytes(entry, "little", signed=True)
            else:
                target = layout.linkage.pointer_at(at).addend
            if not layout.is_code(target) or target == table:
                return
            if self.is_instruction(target) if bounded else abs(target - jump) < _NEAR:
                yield target
            # An impossible case may point just past the function.
            elif target != layout.bounds.get(layout.function_at(jump) or 0):
                return
