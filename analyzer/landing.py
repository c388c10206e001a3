"""Where control can come back to a function other than by a return."""

from syslace.analyzer.reach import Reach

__all__ = ["landing_points"]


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
