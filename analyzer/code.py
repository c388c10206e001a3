"""One file's code as a graph of blocks: the part of the analysis that is cached."""

from bisect import bisect_left
from typing import Final, NamedTuple

__all__ = [
    "CALL",
    "CALLS",
    "CALL_INDIRECT",
    "FOREIGN_CALL",
    "INDIRECT",
    "JUMP",
    "JUMP_INDIRECT",
    "PLAIN",
    "RETURN",
    "SWITCH_STACK",
    "SYSCALL",
    "Code",
]

# How a block ends. JUMP leaves through the GOT. SWITCH_STACK is longjmp, a throw or a coroutine.
PLAIN: Final = 0
RETURN: Final = 1
SYSCALL: Final = 2
CALL: Final = 3
CALL_INDIRECT: Final = 4
JUMP: Final = 5
JUMP_INDIRECT: Final = 6
SWITCH_STACK: Final = 7
FOREIGN_CALL: Final = 8

CALLS: Final = (CALL, CALL_INDIRECT)
INDIRECT: Final = (CALL_INDIRECT, JUMP_INDIRECT)


class Code(NamedTuple):
    """Blocks by address. Each runs to its first transfer of control, so two may overlap.

    One block names another by the distance between their indexes, which lets the linker join files
    without renumbering.
    """

    starts: list[int]
    lasts: list[int]
    ends: list[int]
    kinds: bytes
    # For a call, the block that it returns to.
    successors: list[tuple[int, ...]]
    # The first block of the function that each block is in.
    owners: list[int]
    callees: dict[int, int]
    # The GOT slot that a call or jump goes through.
    slots: dict[int, int]
    # The addresses that a block takes or loads from.
    references: dict[int, tuple[int, ...]]
    # By function: landing pads and other blocks that no visible edge leads to.
    hidden: dict[int, tuple[int, ...]]
    # Functions like setjmp and swapcontext, whose callers a switch of stacks can resume.
    context_savers: tuple[int, ...]
    # Addresses that something outside the code holds without a relocation.
    held: tuple[int, ...]
    # Go's runtime can call any function of its table, and resume any goroutine on any thread.
    go_functions: tuple[int, ...]

    def block_at(self, address: int) -> int | None:
        index = bisect_left(self.starts, address)
        return index if self.starts[index : index + 1] == [address] else None

    def blocks_holding(self, address: int) -> list[int]:
        """A block is at most 1 KiB long."""
        first, stop = (
            bisect_left(self.starts, address - 1024),
            bisect_left(self.starts, address + 1),
        )
        return [index for index in range(first, stop) if address < self.ends[index]]
