"""Notices that a profile's files have changed, and makes the profile again for the new ones."""

import logging
import os
from dataclasses import replace

from syslace.analyzer.elf import ElfFile
from syslace.analyzer.root import Root
from syslace.pipeline.assembly import assemble
from syslace.pipeline.observation import Observation
from syslace.policy.errors import SyslaceError, first_few
from syslace.policy.profile import INIT, Origin, Profile, Program
from syslace.policy.trace import Step

__all__ = ["changed_files", "fit_to_machine"]

_LOG = logging.getLogger("syslace")


def changed_files(profile: Profile, root: Root) -> list[str]:
    def is_current(path: str, identity: str) -> bool:
        try:
            elf = ElfFile(path, root)
            return (elf.path, elf.identity) == (path, identity)
        except SyslaceError:
            return False

    return [path for path, identity in profile.files.items() if not is_current(path, identity)]


def fit_to_machine(profile: Profile, may_refresh: bool) -> Profile:
    """`profile` itself if this machine has the files that it was made from."""
    changed = changed_files(profile, Root())
    if os.path.realpath(profile.recipe.binary) != profile.programs[0].path:
        changed.append(profile.recipe.binary)
    if not changed:
        return profile
    fault = f"the profile is stale: {first_few(changed, 1)} changed since it was made"
    if not may_refresh:
        raise SyslaceError(f"{fault}; make it again, or drop --on-stale stop")
    _LOG.warning(f"{fault}; analyzing again for this run. Make a new profile to skip this")
    paths = [os.path.realpath(profile.recipe.binary), *(p.path for p in profile.programs[1:])]
    observations = {
        path: _still_true(program, path, changed)
        for path, program in zip(paths, profile.programs, strict=True)
    }
    recipe = profile.recipe
    execs = tuple(filter(os.path.exists, recipe.execs))
    libraries = tuple(filter(os.path.exists, recipe.libraries))
    recipe = replace(recipe, root=None, serving_at=None, execs=execs, libraries=libraries)
    return assemble(recipe, "static" if profile.mode == "static" else "hybrid", observations, True)


def _still_true(program: Program, path: str, changed: list[str]) -> Observation:
    lost = changed if path == program.path else [*changed, program.path]
    triggers = program.triggers
    if any(isinstance(trigger.at, Origin) and trigger.at.file in lost for trigger in triggers):
        _LOG.warning(
            f"the trigger of {program.path} was lost with the old build, so it has one static phase"
        )
        triggers = ()
    init = program.phases[INIT].calls if INIT in program.phases else {}
    observation = Observation(
        files=[os.path.realpath(path) for path in (*program.libraries, *program.plugins)],
        triggers=triggers,
        seen_in_init=frozenset(name for name, call in init.items() if "seen" in call.evidence),
    )
    for title, phase in program.phases.items():
        for name, call in phase.calls.items():
            # Analysis missed these once, and will again.
            if call.origins is None or call.evidence == {"seen"}:
                observation.steps[title].add(Step(None, name, None, None))
    return observation
