"""Which code can return, and where control can come back other than by returning."""

from syslace.analyzer import code
from syslace.analyzer.reach import Reach

__all__ = ["Returns", "landing_points"]

# These end the function by themselves, or hand over to code that is assumed to return.
_EXITS = (code.RETURN, code.JUMP_INDIRECT, code.SWITCH_STACK)


class Returns:
    """Works back from every return, crossing a call only once its callee is known to return."""

    def __init__(self, reach: Reach) -> None:
        self._linked = linked = reach.linked
        self._can_return = can_return = bytearray(len(reach.blocks))
        kinds, predecessors, callers = linked.kinds, reach.predecessors, reach.callers
        unbound = [block for block in reach.of_kind([code.JUMP]) if not linked.callees[block]]
        pending = reach.of_kind(_EXITS) + unbound
        while pending:
            block = pending.pop()
            if can_return[block]:
                continue
            can_return[block] = 1
            for earlier in predecessors.get(block, ()):
                if kinds[earlier] != code.CALL or self.passes(earlier):
                    pending.append(earlier)
            for caller in callers.get(block, ()):
                steps = linked.successors[caller]
                if kinds[caller] not in code.CALLS or (steps and can_return[caller + steps[0]]):
                    pending.append(caller)

    def can_return(self, block: int) -> bool:
        """Whether the function that is running `block` can return to its caller."""
        return bool(self._can_return[block])

    def passes(self, block: int) -> bool:
        """False for a call that never comes back."""
        callees = self._linked.callees.get(block)
        if not callees or self._linked.kinds[block] != code.CALL:
            return True
        return any(map(self._can_return.__getitem__, callees))


def landing_points(reach: Reach) -> dict[int, set[int]]:
    """By function, the blocks at which an exception or a longjmp can resume it."""
    linked = reach.linked
    points = {at: {at + step for step in steps} for at, steps in linked.hidden.items()}
    savers = [m.base + index for m in linked.modules for index in m.code.context_savers]
    for block in reach.leading_to(savers, through_calls=False):
        for call in reach.calls_of(block):
            resumes = points.setdefault(linked.function_of(call), set())
            resumes.update(call + step for step in linked.successors[call])
    for label in reach.taken:
        if (function := linked.function_of(label)) != label:
            points.setdefault(function, set()).add(label)
    return {at: {block for block in blocks if reach.blocks[block]} for at, blocks in points.items()}
