"""What a run did, as a summary that grows with the code it used and not with its length."""

from dataclasses import dataclass, field
from typing import NamedTuple

from syslace.policy.profile import Origin

__all__ = ["Image", "Mapping", "Snapshot", "Span", "Step", "Trace", "Wait", "origin_at"]


class Mapping(NamedTuple):
    """Executable memory that a file backs."""

    start: int
    end: int
    file: str
    offset: int


class Step(NamedTuple):
    """A call and its context.

    `previous` is None where any call may follow. `origin` is the bare address of the instruction
    if no mapping in the trace covers it, and None if even that is not known.
    `argument` holds the bits that CONSTRAINABLE names.
    """

    previous: str | None
    call: str
    origin: Origin | int | None
    argument: int | None


@dataclass
class Span:
    """When something first and last happened, in seconds since the epoch."""

    first: float
    last: float


@dataclass(frozen=True)
class Snapshot:
    """Enough of a blocked thread to unwind it later."""

    instruction_pointer: int
    stack_pointer: int
    stack: bytes
    mappings: tuple[Mapping, ...]


@dataclass(frozen=True)
class Wait:
    """Where a process's main thread was blocked when start-up had ended."""

    call: str
    serves: bool
    snapshot: Snapshot | None


@dataclass(eq=False)
class Image:
    """One process, from its fork or exec to its next exec or its exit."""

    program: str
    parent: "Image | None"
    forked: bool
    started: float
    steps: dict[Step, Span] = field(default_factory=dict)
    # In the order in which they were mapped.
    files: list[str] = field(default_factory=list)
    wait: Wait | None = None


@dataclass
class Trace:
    """`settled` is when the tree came to wait for work, if it ever did."""

    images: list[Image] = field(default_factory=list)
    settled: float | None = None
    unknown_calls: set[str] = field(default_factory=set)


def origin_at(mappings: "list[Mapping] | tuple[Mapping, ...]", address: int) -> Origin | None:
    """Place `address` in a file. A later mapping hides an earlier one."""
    for mapping in reversed(mappings):
        if mapping.start <= address < mapping.end:
            return Origin(mapping.file, address - mapping.start + mapping.offset)
    return None
