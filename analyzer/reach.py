"""Which blocks can run.

A function counts once reachable code or data takes its address. What follows a call counts once
the callee is known to return.
"""

from collections import defaultdict
from collections.abc import Iterable

from syslace.analyzer import code
from syslace.analyzer.elf import PT_TLS
from syslace.analyzer.linked import Linked, Module, Target

__all__ = ["NO_TAKER", "Reach"]

NO_TAKER = -1
# These end the function, or hand over to code that is assumed to return.
_EXITS = (code.RETURN, code.JUMP_INDIRECT, code.SWITCH_STACK)


class Reach:
    """Grows as roots are added, and keeps each edge that it follows in reverse."""

    def __init__(self, linked: Linked) -> None:
        self.linked = linked
        self.blocks = bytearray()
        # Whether the function that is running a block can return to its caller.
        self.can_return = bytearray()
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
        self._returning: list[int] = []
        self._stalled_calls: set[int] = set()

    @property
    def indirect_targets(self) -> set[int]:
        return self.taken.keys() | self.startup | self.assumed

    def enter(self, module: Module, at_startup: bool) -> None:
        """Add what loading the module makes reachable."""
        linked, linkage = self.linked, module.linkage
        for flags in (self.blocks, self.can_return):
            flags += bytes(len(linked.kinds) - len(flags))
        # These can be resumed by a switch of stacks, even if no return is in sight.
        resumable = (*module.code.context_savers, *module.code.go_functions)
        self._returning += [module.base + index for index in resumable]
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
        exposed = [(module, index) for index in module.objects.exposed_by(address)]
        fresh = [key for key in exposed if key not in self._objects]
        self._objects.update(fresh)
        return [slot for _, index in fresh for slot in module.objects.slots_in(index)]

    def settle(self) -> None:
        """Follow every edge from the roots added so far."""
        while self._pending or self._returning:
            self._go_forward()
            self._go_back_from_returns()

    def passes(self, block: int) -> bool:
        """False for a call that never comes back."""
        return block not in self._stalled_calls

    def _go_forward(self) -> None:
        linked, blocks, pending = self.linked, self.blocks, self._pending
        kinds, owners, hidden = linked.kinds, linked.owners, linked.hidden
        references, callers, can_return = linked.references, self.callers, self.can_return
        while pending:
            block = pending.pop()
            if blocks[block]:
                continue
            blocks[block] = 1
            kind, function = kinds[block], block + owners[block]
            comes_back = False
            for callee in linked.callees.get(block, ()):
                callers[callee].append(block)
                pending.append(callee)
                comes_back = comes_back or can_return[callee] == 1
            if kind == code.CALL and not comes_back:
                self._stalled_calls.add(block)
            else:
                self._step_on(block)
            # A handler may catch what a call throws, and return.
            may_catch = function in hidden and kind in code.CALLS
            if kind in _EXITS or (kind == code.JUMP and comes_back) or may_catch:
                self._returning.append(block)
            if function in hidden and function not in self._opened:
                self._opened.add(function)
                pending += [function + step for step in hidden[function]]
            if block in references:
                module = linked.module_of(block)
                self.take([Target(module, address) for address in references[block]], block)

    def _step_on(self, block: int) -> None:
        for step in self.linked.successors[block]:
            self.predecessors[block + step].append(block)
            self._pending.append(block + step)
            if self.can_return[block + step]:
                self._returning.append(block)

    def _go_back_from_returns(self) -> None:
        returning, can_return = self._returning, self.can_return
        while returning:
            block = returning.pop()
            if can_return[block]:
                continue
            can_return[block] = 1
            returning += self.predecessors.get(block, ())
            for caller in self.callers.get(block, ()):
                if caller in self._stalled_calls:
                    self._stalled_calls.remove(caller)
                    self._step_on(caller)
                elif self.linked.kinds[caller] == code.JUMP:
                    returning.append(caller)

    def calls_of(self, entry: int) -> list[int]:
        """The callers that leave a return address, unlike tail calls."""
        return [
            call for call in self.callers.get(entry, ()) if self.linked.kinds[call] in code.CALLS
        ]

    def leading_to(self, blocks: Iterable[int], through_calls: bool) -> set[int]:
        """What can run before `blocks` in their frame, and with `through_calls` in outer ones."""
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
