"""Says how far each kind of rule is enforced in a run, so that no downgrade is silent."""

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

from syslace.policy.errors import SyslaceError
from syslace.policy.profile import Profile
from syslace.runtime.filters import Filters
from syslace.runtime.options import EBPF, Options

__all__ = ["Level", "Shortfall", "check_required", "describe", "shortfalls"]


class Level(IntEnum):
    NOT_ENFORCED = 0
    DETECTED = 1


class Shortfall(NamedTuple):
    kind: str
    level: Level
    where: str = ""
    remedy: str = "use --backend ebpf as root"

    def __str__(self) -> str:
        level = "detected, not prevented" if self.level == Level.DETECTED else "not enforced"
        return f"{self.kind} is {level}{self.where}"


def shortfalls(profile: Profile, filters: Filters, options: Options) -> list[Shortfall]:
    """The kinds of rule that are less than prevented."""
    if options.audit:
        kinds = ("set", "flow", "origin", "argument")
        return [Shortfall(kind, Level.NOT_ENFORCED, " (--audit)", "drop --audit") for kind in kinds]
    level = Level.DETECTED if options.backend == EBPF else Level.NOT_ENFORCED
    found = [Shortfall("flow", level)]
    unchecked = [
        phase for (_, phase), compiled in filters.items() if compiled and not compiled.patches
    ]
    if unchecked:
        phases = " and ".join(dict.fromkeys(unchecked))
        can_exec = any(phase.can_exec for p in profile.programs for phase in p.phases.values())
        found.append(Shortfall("origin", level, f" in {phases}{', which can exec' * can_exec}"))
    anywhere = {
        name
        for program in profile.programs
        for phase in program.phases.values()
        for name, call in phase.possible.items()
        if call.origins is None
    }
    if anywhere:
        where = f" for {', '.join(sorted(anywhere))}"
        found.append(
            Shortfall("origin", Level.NOT_ENFORCED, where, "make the profile with 'generate'")
        )
    return found


def describe(found: Iterable[Shortfall], options: Options, as_root: bool) -> str:
    parts = [str(shortfall) for shortfall in found]
    if as_root:
        parts.append("a process that keeps root can reach the supervisor")
    return f"{options.backend} back end: {'; '.join(parts)}"


def check_required(found: Iterable[Shortfall], required: Iterable[str], options: Options) -> None:
    for shortfall in found:
        if shortfall.kind in required and shortfall.level == Level.NOT_ENFORCED:
            raise SyslaceError(
                f"on the {options.backend} back end, {shortfall}; {shortfall.remedy}, "
                f"or drop --require {shortfall.kind}"
            )
