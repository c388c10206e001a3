"""Which call can follow which, computed like a grammar's FIRST and FOLLOW sets.

A set of calls is an integer: four flag bits, then one bit per syscall number.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from syslace.analyzer import code
from syslace.analyzer.continuation import Scope
from syslace.analyzer.reach import Reach
from syslace.analyzer.sites import Site
from syslace.policy.syscalls import ALWAYS_ENOSYS, NEWER_FORMS, NUMBERS, RESTARTED_BY_KERNEL

__all__ = ["Flow"]

# What can come next besides a call: the function's return, an indirect call, a switch to another
# stack, and a call whose number is not known.
_SILENT, _INDIRECT, _SWITCH, _ANYTHING = 1, 2, 4, 8
_FLAG_BITS = 4
_EVERY_INDIRECT_TARGET = -1
_LAST_CALLS = frozenset(["exit", "exit_group", "rt_sigreturn"])
# A refused call never reaches the flow check, so the matrix must allow the step across it.
_REFUSABLE = ALWAYS_ENOSYS | NEWER_FORMS.keys()


def _bits(names: Iterable[str]) -> int:
    return sum(1 << NUMBERS[name] + _FLAG_BITS for name in set(names))


class Flow:
    def __init__(
        self, reach: Reach, sites: Iterable[Site], landing_points: Mapping[int, set[int]]
    ) -> None:
        self._reach, self._linked = reach, reach.linked
        self._landing_points = landing_points
        self._heads = {site.block: self._head_of(site) for site in sites}
        self._first = [0] * len(reach.blocks)
        self._solve_first()

    def successors(self, scope: Scope, made: Mapping[int, set[str]]) -> dict[str, set[str]]:
        """The matrix of a phase in which each site of `made` makes those calls."""
        follow = self._solve_follow(scope)
        indirect = 0
        for target in scope.indirect_targets:
            indirect |= self._first[target]
        switch = indirect | self._after_switch(scope, follow)
        rows: defaultdict[str, int] = defaultdict(int)
        for block, names in made.items():
            row = self._after(block)
            row |= follow[self._linked.function_of(block)] if row & _SILENT else 0
            row |= indirect if row & _INDIRECT else 0
            row |= switch if row & _SWITCH else 0
            if not RESTARTED_BY_KERNEL.isdisjoint(names):
                row |= _bits(["restart_syscall"])
            for name in names:
                # A signal can make the kernel run any call again.
                rows[name] |= _bits([name]) | (0 if name in _LAST_CALLS else row)
        bit_of = {name: _bits([name]) | _ANYTHING for name in rows}
        return {
            name: {later for later in rows if row & bit_of[later]} for name, row in rows.items()
        }

    def _after_switch(self, scope: Scope, follow: defaultdict[int, int]) -> int:
        calls = 0
        for switch in self._reach.of_kind([code.SWITCH_STACK]):
            # Coroutines resume in whichever of them called the switching function.
            calls |= follow[self._linked.function_of(switch)]
        for points in self._landing_points.values():
            for point in filter(scope.blocks.__getitem__, points):
                calls |= self._first[point]
                calls |= (
                    follow[self._linked.function_of(point)] if self._first[point] & _SILENT else 0
                )
        return calls

    @staticmethod
    def _head_of(site: Site) -> int:
        head = _bits(site.calls) | (_ANYTHING if site.unresolved else 0)
        return head | _SILENT if not site.calls or not _REFUSABLE.isdisjoint(site.calls) else head

    def _after(self, block: int) -> int:
        first, calls = self._first, 0
        for step in self._linked.successors[block]:
            calls |= first[block + step]
        return calls

    def _head(self, block: int) -> int:
        """What the block's last instruction does before its successors run."""
        kind = self._linked.kinds[block]
        if kind == code.SYSCALL:
            return self._heads[block]
        head = _INDIRECT | _SILENT if kind in code.INDIRECT else 0
        for callee in self._linked.callees.get(block, ()):
            head |= self._first[callee]
        return head

    def _first_of(self, block: int) -> int:
        kind = self._linked.kinds[block]
        if kind in (code.PLAIN, code.FOREIGN_CALL):
            return self._after(block)
        if kind == code.RETURN:
            return _SILENT
        if kind == code.SWITCH_STACK:
            return _SWITCH | _SILENT | self._after(block)
        if kind in (code.JUMP, code.JUMP_INDIRECT):
            return self._head(block) | self._after(block)
        head = self._head(block)
        return head ^ _SILENT | self._after(block) if head & _SILENT else head

    def _solve_first(self) -> None:
        order = self._callees_first()
        rank = [0] * len(self._first)
        for position, block in enumerate(order):
            rank[block] = position
        first, predecessors, callers = self._first, self._reach.predecessors, self._reach.callers
        stale = bytearray(b"\1") * len(order)
        position = 0
        while (position := stale.find(1, position)) >= 0 or (position := stale.find(1)) >= 0:
            stale[position] = 0
            block = order[position]
            calls = self._first_of(block)
            if calls != first[block]:
                first[block] = calls
                for user in predecessors.get(block, ()):
                    stale[rank[user]] = 1
                for user in callers.get(block, ()):
                    stale[rank[user]] = 1

    def _callees_first(self) -> list[int]:
        """Post-order, in which most blocks need a single visit."""
        successors, callees = self._linked.successors, self._linked.callees
        waiting, order = bytearray(self._reach.blocks), []
        root = 0
        while (root := waiting.find(1, root)) >= 0:
            stack = [root]
            while stack:
                block = stack.pop()
                if block < 0:
                    order.append(~block)
                elif waiting[block]:
                    waiting[block] = 0
                    stack.append(~block)
                    for step in successors[block]:
                        stack.append(block + step)
                    stack += callees.get(block, ())
        return order

    def _solve_follow(self, scope: Scope) -> defaultdict[int, int]:
        """By function, the calls that can come first once it has returned."""
        linked = self._linked
        kinds, owners, successors = linked.kinds, linked.owners, linked.successors
        follow: defaultdict[int, int] = defaultdict(int)
        heirs: defaultdict[int, set[int]] = defaultdict(set)
        heirs[_EVERY_INDIRECT_TARGET] = set(map(linked.function_of, self._reach.indirect_targets))
        # Generated code is not in the graph, and may call one function after another.
        follow[_EVERY_INDIRECT_TARGET] = _INDIRECT
        for block in scope.members():
            function, kind = block + owners[block], kinds[block]
            for step in successors[block]:
                if (other := block + step + owners[block + step]) != function:
                    heirs[function].add(other)
            if kind < code.CALL or kind > code.JUMP_INDIRECT:
                continue
            entered = [callee + owners[callee] for callee in linked.callees.get(block, ())]
            if kind in code.INDIRECT:
                entered.append(_EVERY_INDIRECT_TARGET)
            after = self._after(block) if kind in code.CALLS else _SILENT
            for callee in entered:
                follow[callee] |= after & ~_SILENT
            if after & _SILENT:
                heirs[function].update(entered)
        pending = set(follow)
        while pending:
            function = pending.pop()
            for heir in heirs.get(function, ()):
                if follow[function] & ~follow[heir]:
                    follow[heir] |= follow[function]
                    pending.add(heir)
        return follow
