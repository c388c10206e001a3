"""Finds all of one file's code, and the edges between its blocks."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable

from syslace.analyzer import code
from syslace.analyzer.code import Code
from syslace.analyzer.jump_tables import TableReader
from syslace.analyzer.layout import Layout
from syslace.analyzer.linkage import Linkage
from syslace.analyzer.x86_blocks import Block, BlockDecoder

__all__ = ["sweep"]


def sweep(linkage: Linkage) -> Code:
    return _Sweep(Layout(linkage)).run()


class _Sweep:
    """Follows edges from every known entry, then decodes what is left inside known functions."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.decoder = BlockDecoder(layout)
        self.tables = TableReader(layout, self.decoder)
        self.blocks: dict[int, Block] = {}
        self.covered = bytearray(len(layout.text))
        self.declared = layout.named_entries() | layout.bounds.keys()
        self.entries = set(self.declared)
        # Addresses inside a function that something holds: the targets of computed gotos.
        self.labels: defaultdict[int, set[int]] = defaultdict(set)
        self.orphans: defaultdict[int, set[int]] = defaultdict(set)
        self.context_savers: set[int] = set()
        self.open_jumps: set[int] = set()
        self.table_targets: dict[tuple[int, int], tuple[int, ...]] = {}
        self.ordered: list[int] = []
        self.ordered_entries: list[int] = []

    def run(self) -> Code:
        layout = self.layout
        held = layout.unrelocated_code()
        seeds = [*self.entries, *(pad for pads in layout.pads.values() for pad in pads)]
        seeds += [at for at in layout.relocated_code() if self._note_pointer(at, certain=True)]
        seeds += [at for at in held if self._note_pointer(at, certain=False)]
        while seeds:
            self._explore(seeds)
            seeds = self._find_jump_targets() or self._find_orphans()
        hidden = self._connect_jumps()
        self._cut_dead_returns()
        self._mark_stack_switches()
        self._find_context_savers()
        if self.decoder.computes_addresses():
            return self._pack(hidden, self.entries | layout.linkage.got | layout.personalities)
        return self._pack(hidden, held & self.entries | layout.personalities)

    def _note_pointer(self, address: int, certain: bool) -> bool:
        """Classify an address in the code, and say whether to decode from it."""
        function = self.layout.function_at(address)
        if function is None or function == address or self.decoder.is_plt_stub(address):
            self.entries.add(address)
            return True
        if certain or self.tables.is_instruction(address):
            self.labels[function].add(address)
            return True
        return False

    def _explore(self, pending: list[int]) -> None:
        blocks, covered, decode = self.blocks, self.covered, self.decoder.decode
        layout, low = self.layout, self.layout.low
        certain = not layout.elf.position_dependent
        while pending:
            start = pending.pop()
            if start in blocks or not layout.is_code(start):
                continue
            block = blocks[start] = decode(start)
            covered[start - low : block.end - low] = b"\1" * (block.end - start)
            if block.kind in code.CALLS and self._ends_function(block):
                block.successors = ()
            pending += block.successors
            if block.kind == code.CALL and block.target and layout.is_code(block.target):
                self.entries.add(block.target)
                pending.append(block.target)
            elif block.kind == code.JUMP and self.decoder.is_plt_stub(start):
                self.entries.add(start)
            elif block.kind == code.JUMP_INDIRECT:
                self.open_jumps.add(start)
            for address in block.references:
                if layout.is_code(address) and self._note_pointer(address, certain):
                    pending.append(address)

    def _ends_function(self, call: Block) -> bool:
        function = self.layout.function_at(call.last)
        return function is not None and call.end >= self.layout.bounds[function]

    def _function_of(self, address: int) -> tuple[int, list[int]]:
        """The start of the function around `address`, and the starts of its blocks."""
        start = self.layout.function_at(address)
        if start is not None:
            end = self.layout.bounds[start]
        else:
            after = bisect_right(self.ordered_entries, address)
            start = self.ordered_entries[after - 1] if after else self.layout.low
            end = min(self.ordered_entries[after : after + 1], default=self.layout.high)
        return start, self.ordered[
            bisect_left(self.ordered, start) : bisect_left(self.ordered, end)
        ]

    def _jumps_by_function(self) -> Iterable[tuple[int, list[int], list[int]]]:
        remaining = set(self.open_jumps)
        for jump in sorted(self.open_jumps):
            if jump in remaining:
                function, starts = self._function_of(self.blocks[jump].last)
                jumps = sorted(remaining.intersection(starts) | {jump})
                remaining.difference_update(jumps)
                yield function, starts, jumps

    def _tables_in(self, starts: Iterable[int], function: int, jump: int) -> set[int]:
        targets: set[int] = set()
        for table in {address for start in starts for address in self.blocks[start].references}:
            if (function, table) not in self.table_targets:
                found = self.tables.targets(table, self.blocks[jump].last)
                self.table_targets[function, table] = found
            targets.update(self.table_targets[function, table])
        return targets

    def _find_jump_targets(self) -> list[int]:
        self.ordered, self.ordered_entries = sorted(self.blocks), sorted(self.entries)
        data = {address for block in self.blocks.values() for address in block.references}
        self.tables.known_data = sorted(data)
        targets: set[int] = set()
        for function, starts, jumps in self._jumps_by_function():
            targets |= self._tables_in([*starts, *jumps], function, jumps[0])
        return list(targets - self.blocks.keys())

    def _find_orphans(self) -> list[int]:
        """Decode the gaps inside functions. Return a block to go on from if there were any."""
        low, found = self.layout.low, []
        for function, end in self.layout.bounds.items():
            at = function
            while (gap := self.covered.find(0, at - low, end - low)) >= 0:
                at = self.decoder.skip_padding(gap + low)
                if at < end and not self.covered[at - low]:
                    self.orphans[function].add(at)
                    self._explore([at])
                    self.covered[at - low] = 1
                    found.append(at)
        return found

    def _connect_jumps(self) -> dict[int, set[int]]:
        """Give each indirect jump its targets. Return, by function, the blocks with no edge."""
        claimed = {target for targets in self.table_targets.values() for target in targets}
        hidden = {function: orphans - claimed for function, orphans in self.orphans.items()}
        for function, starts, jumps in self._jumps_by_function():
            loose = hidden.pop(function, set())
            in_tables = self._tables_in([*starts, *jumps], function, jumps[0])
            for jump in jumps:
                block = self.blocks[jump]
                own = self._tables_in([jump], function, jump)
                computed = self.decoder.computes_target(jump, block)
                if own or (computed and in_tables):
                    targets = own or in_tables
                    # A table that lists other functions serves for tail calls too.
                    if computed or targets.isdisjoint(self.entries):
                        block.kind = code.PLAIN
                elif computed:
                    targets = set(starts)
                else:
                    targets = in_tables | self.labels[function]
                block.successors = tuple(sorted(targets | loose))
        for function, pads in self.layout.pads.items():
            hidden[function] = hidden.get(function, set()) | pads
        return hidden

    def _cut_dead_returns(self) -> None:
        """Where bounds are unknown, a call that another function follows does not return."""
        calls = [block for block in self.blocks.values() if block.kind in code.CALLS]
        functions = {*(call.target for call in calls), *self.declared}
        for call in calls:
            unbounded = self.layout.function_at(call.last) is None
            if unbounded and self.decoder.skip_padding(call.end) in functions:
                call.successors = ()

    def _mark_stack_switches(self) -> None:
        for address in self.decoder.possible_stack_loads():
            function, starts = self._function_of(address)
            for start in starts[
                bisect_left(starts, address - 1024) : bisect_right(starts, address)
            ]:
                block = self.blocks[start]
                if address < block.end and self.decoder.switches_stack(function, start, block):
                    self.context_savers.add(function)
                    if block.kind in (code.PLAIN, code.RETURN, code.JUMP_INDIRECT):
                        block.kind = code.SWITCH_STACK

    def _find_context_savers(self) -> None:
        saves = self.decoder.saves_context
        self.context_savers.update(at for at in self.entries if saves(at, self.blocks[at]))

    def _pack(self, hidden: dict[int, set[int]], held: set[int]) -> Code:
        starts = self.ordered
        blocks = [self.blocks[start] for start in starts]
        index_of = {start: index for index, start in enumerate(starts)}

        def distances(index: int, addresses: Iterable[int]) -> tuple[int, ...]:
            return tuple([index_of[at] - index for at in addresses if at in index_of])

        owners, owner = [], 0
        callees, slots = {}, {}
        for index, (start, block) in enumerate(zip(starts, blocks, strict=True)):
            owner = index if start in self.entries else owner
            owners.append(owner - index)
            if block.target in index_of:
                callees[index] = index_of[block.target] - index
            elif block.target is not None:
                slots[index] = block.target
        return Code(
            starts=starts,
            lasts=[block.last for block in blocks],
            ends=[block.end for block in blocks],
            kinds=bytes(block.kind for block in blocks),
            successors=[distances(index, block.successors) for index, block in enumerate(blocks)],
            owners=owners,
            callees=callees,
            slots=slots,
            references={i: tuple(b.references) for i, b in enumerate(blocks) if b.references},
            hidden={
                index_of[function]: distances(index_of[function], sorted(addresses))
                for function, addresses in hidden.items()
                if addresses
            },
            context_savers=distances(0, sorted(self.context_savers)),
            held=tuple(sorted(held)),
            go_functions=tuple(index_of[start] for start in self.layout.go_functions),
        )
