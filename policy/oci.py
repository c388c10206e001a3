"""What an OCI seccomp profile lets through on x86-64."""

from dataclasses import dataclass
from typing import NamedTuple

__all__ = ["DOCKER_CAPABILITIES", "Comparison", "Host", "OciProfile"]

_DOCKER_DEFAULTS = (
    "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE NET_RAW SETFCAP "
    "SETGID SETPCAP SETUID SYS_CHROOT"
)
DOCKER_CAPABILITIES = frozenset(_DOCKER_DEFAULTS.split())


class Host(NamedTuple):
    """What Docker's `includes` and `excludes` ask about. Capabilities lack their CAP_."""

    capabilities: frozenset[str]
    kernel: tuple[int, int]


class Comparison(NamedTuple):
    """The `argument` with that index, ANDed with `mask`, stands in `relation` to `value`."""

    argument: int
    mask: int
    relation: str
    value: int


@dataclass(frozen=True)
class OciProfile:
    """Each call has alternatives, and all the comparisons of one must hold.

    `refused` holds the exceptions to a default that allows. `entries` are the other ABIs left open.
    """

    allowed: dict[str, set[tuple[Comparison, ...]]]
    refused: dict[str, set[tuple[Comparison, ...]]]
    entries: frozenset[str]
