"""Which blocks can run. A function counts once reachable code or data takes its address."""

from collections import defaultdict
from collections.abc import Iterable

from syslace.analyzer import code
from syslace.analyzer.elf import PT_TLS
from syslace.analyzer.linked import Linked, Module, Target

__all__ = ["NO_TAKER", "Reach"]

NO_TAKER = -1


class Reach:
    """Grows as roots are added, and keeps each edge that it follows in reverse."""

    def __init__(self, linked: Linked) -> None:
        self.linked = linked
        self.blocks = bytearray()
        self.predecessors: defaultdict[int, list[int]] = defaultdict(list)
        self.callers: defaultdict[int, list[int]] = defaultdict(list)
        # The targets of indirect calls, each with the blocks that take its address.
        self.taken: defaultdict[int, list[int]] = defaultdict(list)
        # Entry points, and the constructors that run before main.
        self.startup: set[int] = set()
        # Go functions that nothing is seen to take. Its runtime may call them all the same.
        self.assumed: set[int] = set()
        self.used_data: defaultdict[Module, set[int]] = defaultdict(set)
        self._objects: set[tuple[Module, int]] = set()
        self._opened: set[int] = set()
        self._pending: list[int] = []

    @property
    def indirect_targets(self) -> set[int]:
        return self.taken.keys() | self.startup | self.assumed

    def enter(self, module: Module, at_startup: bool) -> None:
        """Add what loading the module makes reachable."""
        linked, linkage = self.linked, module.linkage
        self.blocks += bytes(len(linked.kinds) - len(self.blocks))
        constructors = [t for hook in linkage.constructors for t in linked.pointed_to(module, hook)]
        if at_startup:
            self.start_at(constructors)
        else:
            self.take(constructors)
        self.take(t for hook in linkage.destructors for t in linked.pointed_to(module, hook))
        self.take(t for symbol in linkage.copied for t in linked.bind(symbol, skip=1))
        self.take(Target(module, address) for address in module.code.held)
        self.assumed.update(module.base + index for index in module.code.go_functions)
        self._pending += [module.base + index for index in module.code.go_functions]
        slots = []
        if module is linked.executable:
            slots = module.objects.slots_between(0, 1 << 64)
        elif tls := module.elf.segment(PT_TLS):
            slots = module.objects.slots_between(tls.address, tls.address + tls.size)
        self.take(t for slot in slots for t in linked.pointed_to(module, linkage.pointers[slot]))

    def start_at(self, targets: Iterable[Target]) -> None:
        blocks = [block for target in targets if (block := target.block) is not None]
        self.startup.update(blocks)
        self._pending += blocks

    def take(self, targets: Iterable[Target], taker: int = NO_TAKER) -> None:
        pending = list(targets)
        followed: set[tuple[Module, int]] = set()
        while pending:
            module, address, _ = pending.pop()
            if (block := module.block_at(address)) is not None:
                self.taken[block].append(taker)
                self._pending.append(block)
            elif (module, address) not in followed:
                followed.add((module, address))
                for slot in self._slots_exposed_by(module, address):
                    pending += self.linked.pointed_to(module, module.linkage.pointers[slot])

    def _slots_exposed_by(self, module: Module, address: int) -> list[int]:
        if address in module.linkage.got:
            return [address] if address in module.linkage.pointers else []
        self.used_data[module].add(address)
        index = module.objects.containing(address)
        if (module, index) in self._objects:
            return []
        self._objects.add((module, index))
        return module.objects.slots_in(index)

    def settle(self) -> None:
        """Follow every edge from the roots added so far."""
        linked, blocks, pending = self.linked, self.blocks, self._pending
        successors, owners, callees = linked.successors, linked.owners, linked.callees
        references, hidden = linked.references, linked.hidden
        predecessors, callers = self.predecessors, self.callers
        while pending:
            block = pending.pop()
            if blocks[block]:
                continue
            blocks[block] = 1
            for step in successors[block]:
                predecessors[block + step].append(block)
                pending.append(block + step)
            for callee in callees.get(block, ()):
                callers[callee].append(block)
                pending.append(callee)
            if (function := block + owners[block]) in hidden and function not in self._opened:
                self._opened.add(function)
                pending += [function + step for step in hidden[function]]
            if block in references:
                module = linked.module_of(block)
                self.take([Target(module, address) for address in references[block]], block)

    def calls_of(self, entry: int) -> list[int]:
        """The callers that leave a return address, unlike tail calls."""
        return [
            call for call in self.callers.get(entry, ()) if self.linked.kinds[call] in code.CALLS
        ]

    def leading_to(self, blocks: Iterable[int], through_calls: bool) -> set[int]:
        """What can run before `blocks` in the same frame, and with `through_calls` in outer ones."""
        seen, pending = set(), list(blocks)
        while pending:
            block = pending.pop()
            if block not in seen:
                seen.add(block)
                pending += self.predecessors.get(block, ())
                for caller in self.callers.get(block, ()):
                    if through_calls or self.linked.kinds[caller] not in code.CALLS:
                        pending.append(caller)
        return seen

    def of_kind(self, kinds: Iterable[int], among: range | None = None) -> list[int]:
        among = range(len(self.blocks)) if among is None else among
        found = []
        for kind in kinds:
            block = among.start - 1
            while (block := self.linked.kinds.find(kind, block + 1, among.stop)) >= 0:
                if self.blocks[block]:
                    found.append(block)
        return sorted(found)
