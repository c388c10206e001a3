"""Traces a register backwards, through callers if need be, to the constants that it can hold."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from syslace.analyzer import code
from syslace.analyzer.linked import Module, Target
from syslace.analyzer.reach import NO_TAKER, Reach
from syslace.analyzer.x86_effects import (
    CALL_ARGUMENTS,
    CONSTANT,
    FRAME_POINTER,
    IMAGE,
    KEPT_BY_CALLS,
    LOST_IN_SYSCALLS,
    STACK_POINTER,
    Effects,
    Value,
    in_register,
)

__all__ = ["Finding", "Values"]

_MAX_STEPS = 200_000
_MAX_VISITS = 24
_SMALL_MODULE_CALLS = 200


class Finding(NamedTuple):
    """One value, or None for one that is not known.

    `witness` is the outermost call that passes the value on, so the value matters only in a phase
    that holds that call. `carrier` is where the witness has the value.
    `guessed` marks a value that an indirect call is only thought to pass.
    """

    value: int | Target | None
    module: Module
    witness: int
    carrier: Value
    guessed: bool


class _State(NamedTuple):
    """A question about the state at the end of `block`."""

    block: int
    value: Value
    witness: int
    carrier: Value
    guessed: bool = False


def _ask(block: int, value: Value, guessed: bool = False) -> _State:
    """A question whose witness is the block itself."""
    return _State(block, value, block, value, guessed)


class Values:
    def __init__(self, reach: Reach) -> None:
        self.reach, self.linked = reach, reach.linked
        self._effects: dict[int, Effects] = {}
        self._frames: dict[int, tuple[bool, list[Value]]] = {}

    def at_end(self, block: int, register: int, through_memory: bool = False) -> set[Finding]:
        """`through_memory` trusts that a record is not rewritten on its way to the block."""
        return _Query(self, through_memory).run([_ask(block, in_register(register))])

    def at_entry(self, block: int, register: int) -> set[Finding]:
        query = _Query(self, through_memory=False)
        return query.run(list(query.before(_ask(block, in_register(register)))))

    def effects(self, block: int) -> Effects:
        if block not in self._effects:
            self._effects[block] = Effects(*self.linked.instructions_of(block))
        return self._effects[block]

    def function_blocks(self, block: int) -> range:
        first = stop = self.linked.function_of(block)
        while stop < len(self.linked.owners) and self.linked.function_of(stop) == first:
            stop += 1
        return range(first, stop)

    def is_private_slot(self, block: int, value: Value) -> bool | None:
        """Whether only the function's own stores change the slot. None if not on the stack."""
        function = self.linked.function_of(block)
        if function not in self._frames:
            effects = [self.effects(member) for member in self.function_blocks(block)]
            taken = [address for each in effects for address in each.stack_addresses]
            self._frames[function] = (any(each.sets_frame_pointer for each in effects), taken)
        has_frame, taken = self._frames[function]
        if value.base != STACK_POINTER and not (value.base == FRAME_POINTER and has_frame):
            return None
        return not any(a.base == value.base and a.offsets[0] <= value.offsets[0] for a in taken)


class _Query:
    def __init__(self, values: Values, through_memory: bool, within_function: bool = False) -> None:
        self.values, self.reach, self.linked = values, values.reach, values.linked
        self.through_memory, self.within_function = through_memory, within_function
        self.findings: set[Finding] = set()

    def run(self, pending: list[_State]) -> set[Finding]:
        seen: set[_State] = set()
        visits: Counter[tuple[int, int]] = Counter()
        while pending:
            state = pending.pop()
            if state in seen:
                continue
            seen.add(state)
            visits[state.block, state.witness] += 1
            # A counter in a loop would give a new question on every turn.
            if len(seen) > _MAX_STEPS or visits[state.block, state.witness] > _MAX_VISITS:
                self._found(state, None)
                continue
            for value in self.values.effects(state.block).evaluate(state.value):
                pending += self._follow(state, value)
        return self.findings

    def _found(self, state: _State, value: int | Target | None) -> None:
        if not state.guessed or isinstance(value, int):
            module = self.linked.module_of(state.block)
            self.findings.add(Finding(value, module, state.witness, state.carrier, state.guessed))

    def _follow(self, state: _State, value: Value | None) -> Iterable[_State]:
        if value is None:
            self._found(state, None)
            return ()
        if value.base in (CONSTANT, IMAGE):
            return self._conclude(state, value)
        if value.loads and not self._memory_is_stable(state.block, value):
            self._found(state, None)
            if not self.through_memory:
                return ()
        return self.before(state._replace(value=value))

    def _memory_is_stable(self, block: int, value: Value) -> bool:
        private = self.values.is_private_slot(block, value)
        if private is None or value.loads > 1:
            return self.through_memory
        if private:
            return True
        stores = self.values.effects(block).stores
        aliased = any(at is None or at.base != value.base or at.loads for at, _, _ in stores)
        return not aliased and self.linked.kinds[block] not in (*code.CALLS, code.SYSCALL)

    def _conclude(self, state: _State, value: Value) -> Iterable[_State]:
        module = self.linked.module_of(state.block)
        address, linkage = value.offsets[0], module.linkage
        if not value.loads:
            self._found(state, address if value.base == CONSTANT else Target(module, address))
        elif value.offsets[1:] == (0,) and address in linkage.got and address in linkage.pointers:
            for target in self.linked.pointed_to(module, linkage.pointers[address]):
                self._found(state, target)
        elif not self.through_memory:
            self._found(state, None)
        elif address != 0:
            return self._in_global(state, value, module)
        return ()

    def _in_global(self, state: _State, value: Value, module: Module) -> list[_State]:
        """A global variable, or a record that one points to (glibc's setuid)."""
        address = value.offsets[0]
        variable = Value(value.base, (address,))
        users = (module.base + at for at, used in module.code.references.items() if address in used)
        stores = [
            block
            for block in users
            if any(at == variable for at, _, _ in self.values.effects(block).stores)
        ]
        if value.loads == 1 and (initial := int.from_bytes(module.elf.read(address, 4), "little")):
            self._found(state, initial + value.offsets[1])
        if value.loads == 1 or not stores:
            # A store through a pointer would not show.
            self._found(state, None)
        return [state._replace(block=at, value=value) for at in stores if self.reach.blocks[at]]

    def before(self, state: _State) -> Iterator[_State]:
        """Carry a question about the start of a block over to the blocks that lead to it."""
        block, value = state.block, state.value
        predecessors = self.reach.predecessors.get(block, ())
        for predecessor in predecessors:
            kind = self.linked.kinds[predecessor]
            if (kind in code.CALLS and value.base not in KEPT_BY_CALLS) or (
                kind in (code.SYSCALL, code.FOREIGN_CALL) and value.base in LOST_IN_SYSCALLS
            ):
                self._found(state, None)
            elif (known := self._known_on_edge(predecessor, block, value)) is not None:
                self._found(state, known)
            elif self.linked.is_stub(block):
                yield self._in_caller(state, predecessor)
            else:
                yield state._replace(block=predecessor)
        callers = self.reach.callers.get(block, ())
        is_taken, function = block in self.reach.taken, self.linked.function_of(block)
        if self.within_function or state.guessed:
            if callers or is_taken:
                self._found(state, None)
            return
        yield from (self._in_caller(state, caller) for caller in callers)
        if is_taken and self.through_memory:
            yield from self._in_indirect_callers(state)
        elif (
            is_taken
            or block in self.reach.startup
            or not (predecessors or callers)
            or block - function in self.linked.hidden.get(function, ())
            or (block in self.reach.assumed and not self.through_memory)
        ):
            self._found(state, None)

    def _known_on_edge(self, source: int, block: int, value: Value) -> int | None:
        """Compilers do not load a constant that a comparison has just shown a register to hold."""
        equality = self.values.effects(source).equality
        if equality is None or value.loads or value.base != equality.register:
            return None
        on_this_edge = equality.holds_at == self.linked.instructions_of(block)[1]
        return equality.constant + value.offsets[0] if on_this_edge else None

    def _in_caller(self, state: _State, caller: int) -> _State:
        value = state.value
        if value.base == STACK_POINTER and self.linked.kinds[caller] in code.CALLS:
            value = Value(value.base, (value.offsets[0] - 8, *value.offsets[1:]))
        return _ask(caller, value, state.guessed)

    def _in_indirect_callers(self, state: _State) -> Iterator[_State]:
        """Wrappers that are called through a register (Rust's) or a table (libcap's)."""
        for taker in set(self.reach.taken[state.block]):
            if taker == NO_TAKER:
                self._guess(state, self.linked.module_of(state.block))
            elif calls := self._calls_to(state.block, taker):
                yield from (self._in_caller(state, call) for call in calls)
            elif self._only_compares(taker, state.block):
                continue
            elif records := self._records_passed_by(taker, state.value):
                yield from (_ask(taker, record) for record in records)
            else:
                self._guess(state, self.linked.module_of(taker))

    def _only_compares(self, taker: int, block: int) -> bool:
        """As a signal handler does, to see whether it interrupted a system call."""
        module, effects = self.linked.module_of(block), self.values.effects(taker)
        base = CONSTANT if module.elf.position_dependent else IMAGE
        forms = {Value(kind, (module.code.starts[block - module.base],)) for kind in (base, IMAGE)}
        stored = (value for _, _, values in effects.stores for value in values)
        return (
            taker in module.blocks and bool(forms & effects.compared) and forms.isdisjoint(stored)
        )

    def _records_passed_by(self, taker: int, field: Value) -> list[Value]:
        """A callback is handed over with a record on the stack, as in musl's setuid."""
        if not field.loads or self.linked.kinds[taker] != code.CALL:
            return []
        effects = self.values.effects(taker)
        return [
            field._replace(base=register)
            for register in CALL_ARGUMENTS
            if any(
                v and v.base == STACK_POINTER and not v.loads
                for v in effects.evaluate(in_register(register))
            )
        ]

    def _guess(self, state: _State, module: Module) -> None:
        """A small library that passes constants to its indirect calls is taken at its word."""
        calls = [block for block in module.blocks if self.linked.kinds[block] in code.INDIRECT]
        if len(calls) > _SMALL_MODULE_CALLS or state.value.loads:
            calls = []
        passed = (
            value for call in calls for value in self.values.effects(call).evaluate(state.value)
        )
        has_constants = any(value and value.base == CONSTANT for value in passed)
        if not has_constants or module is self.linked.executable:
            self._found(state, None)
        guess = state._replace(guessed=True)
        guesses = [self._in_caller(guess, call) for call in calls if self.reach.blocks[call]]
        self.findings |= _Query(self.values, self.through_memory).run(guesses)

    def _calls_to(self, function: int, taker: int) -> list[int]:
        calls = []
        for call in self.reach.of_kind(code.INDIRECT, self.values.function_blocks(taker)):
            query = _Query(self.values, through_memory=False, within_function=True)
            state = _ask(call, in_register(STACK_POINTER))
            targets = self.values.effects(call).indirect_target
            findings = query.run([s for target in targets for s in query._follow(state, target)])
            if any(isinstance(f.value, Target) and f.value.block == function for f in findings):
                calls.append(call)
        return calls
