"""Notices that a profile's files have changed."""

import logging

from syslace.analyzer.elf import ElfFile
from syslace.analyzer.root import Root
from syslace.policy.errors import SyslaceError, first_few
from syslace.policy.profile import Profile

__all__ = ["changed_files", "fit_to_machine", "identity_of"]

_LOG = logging.getLogger("syslace")


def identity_of(path: str, root: Root) -> str | None:
    """None unless `path` itself is an ELF file, and not a link to one."""
    try:
        elf = ElfFile(path, root)
        return elf.identity if elf.path == path else None
    except SyslaceError:
        return None


def changed_files(profile: Profile, root: Root) -> list[str]:
    changed = [path for path, was in profile.files.items() if identity_of(path, root) != was]
    links = {**profile.links, profile.recipe.binary: profile.programs[0].path}
    moved = (was for link, was in links.items() if root.resolve(link) != was and root.is_file(link))
    return list(dict.fromkeys([*changed, *moved]))


def fit_to_machine(profile: Profile, may_refresh: bool) -> Profile:
    """`profile` itself if this machine has the files that it was made from."""
    changed = changed_files(profile, Root())
    if not changed:
        return profile
    fault = f"the profile is stale: {first_few(changed, 1)} changed since it was made"
    if not may_refresh:
        raise SyslaceError(f"{fault}; run 'syslace refresh' on it, or drop --on-stale stop")
    _LOG.warning(f"{fault}; analyzing again for this run. 'syslace refresh' saves the result")
    # `run` should start fast, and seldom needs the analyzer.
    from syslace.pipeline.refresh import rebuild

    return rebuild(profile, Root(), set(changed))
