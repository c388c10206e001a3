"""Sorts a trace by program and phase."""

import logging
import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from syslace.policy.profile import INIT, MASTER, SERVING, Recipe, Trigger
from syslace.policy.trace import Image, Step, Trace, Wait

__all__ = ["Observation", "observe"]

_LOG = logging.getLogger("syslace")
_CHILD_WAITS = ("wait4", "waitid")


@dataclass
class Observation:
    """What is known of one program from running it. `steps` is by phase."""

    files: list[str] = field(default_factory=list)
    steps: defaultdict[str, set[Step]] = field(default_factory=lambda: defaultdict(set))
    waits: list[tuple[str, Wait]] = field(default_factory=list)
    # From an earlier profile, in place of a trace.
    triggers: tuple[Trigger, ...] = ()
    seen_in_init: frozenset[str] = frozenset()


class _Boundary(NamedTuple):
    """The process is in `phase` by `time`, when it has made or is making `call`."""

    phase: str
    time: float
    call: str | None = None


def observe(trace: Trace, recipe: Recipe, has_workload: bool) -> dict[str, Observation]:
    if trace.unknown_calls:
        names = ", ".join(sorted(trace.unknown_calls))
        _LOG.warning(f"the run made calls that are not in the table, and will get ENOSYS: {names}")
    roles = _roles(trace, has_workload)
    named = (recipe.serving_at or "").removeprefix("syscall:")
    observations: defaultdict[str, Observation] = defaultdict(Observation)
    boundaries: dict[Image | None, _Boundary] = {}
    for image in trace.images:
        observation = observations[image.program]
        observation.files += [path for path in image.files if path not in observation.files]
        boundary = _Boundary(INIT, math.inf)
        if named and image.program == trace.images[0].program:
            boundary = _named_boundary(trace, image, named)
        elif image in roles and image.wait and trace.settled:
            boundary = _Boundary(roles[image], trace.settled, image.wait.call)
            observation.waits.append((roles[image], image.wait))
        inherited = boundaries.get(image.parent)
        if image.forked and inherited and inherited.time < image.started:
            boundary = _Boundary(inherited.phase, -math.inf)
        boundaries[image] = boundary
        for step, span in image.steps.items():
            if span.first < boundary.time:
                observation.steps[INIT].add(step)
            if span.last > boundary.time:
                observation.steps[boundary.phase].add(step)
            elif step.call == boundary.call and span.last == _last_use(image, step.call):
                observation.steps[boundary.phase].add(step._replace(previous=None))
    return dict(observations)


def _last_use(image: Image, call: str) -> float:
    return max(span.last for step, span in image.steps.items() if step.call == call)


def _named_boundary(trace: Trace, image: Image, call: str) -> _Boundary:
    uses = [span.first for step, span in image.steps.items() if step.call == call]
    if uses:
        return _Boundary(SERVING, min(uses), call)
    # A trace does not show when a function ran, so all up to the steady state counts as start-up.
    if ":" in call and trace.settled and image.wait and image.wait.serves:
        return _Boundary(SERVING, trace.settled, image.wait.call)
    return _Boundary(INIT, math.inf)


def _roles(trace: Trace, has_workload: bool) -> dict[Image, str]:
    """A waiting process serves, unless forks of it do: then it is their master."""
    waiting = {image: image.wait for image in trace.images if image.wait}
    servers = {image for image, wait in waiting.items() if wait.serves}
    if has_workload and not servers:
        servers = {image for image, wait in waiting.items() if wait.call not in _CHILD_WAITS}
    roles = dict.fromkeys(servers, SERVING)
    for image in servers:
        while image.forked and image.parent is not None:
            image = image.parent
            if image in waiting:
                roles[image] = MASTER
    return roles
