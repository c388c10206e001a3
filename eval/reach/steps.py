"""Which steps towards a risk a phase's matrix allows."""

from syslace.policy.exposure import openings
from syslace.policy.profile import Phase
from syslace.policy.risks import RISKS

__all__ = ["calls_opening", "steps_after_socket"]


def calls_opening(phase: Phase, risk: str) -> set[str]:
    """The phase's calls that pass with some arguments of that risk."""
    return {call for call, _ in openings(phase, (), RISKS[risk])}


def steps_after_socket(phase: Phase) -> dict[str, bool]:
    """Whether the two steps that the paper forbids can follow `socket`."""
    following = phase.calls["socket"].successors if "socket" in phase.calls else frozenset()
    return {
        "socket_then_execve": "execve" in following & calls_opening(phase, "exec"),
        "socket_then_mprotect": "mprotect" in following & calls_opening(phase, "executable-memory"),
    }
