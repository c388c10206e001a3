"""The two ways to make a profile."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace

from syslace.analyzer.deep import require_angr
from syslace.analyzer.elf import ElfFile
from syslace.analyzer.root import Root
from syslace.analyzer.search import Search
from syslace.pipeline.assembly import assemble
from syslace.pipeline.observation import observe
from syslace.pipeline.triggers import check_trigger
from syslace.policy.commands import find_command, find_program, image_of
from syslace.policy.errors import SyslaceError
from syslace.policy.profile import MODES, Profile, Recipe
from syslace.tracer.session import trace_command

__all__ = ["generate", "learn"]

_Path = str | os.PathLike[str]


def generate(
    binary: _Path,
    *,
    libraries: Iterable[_Path] = (),
    execs: Iterable[_Path] = (),
    root: _Path | None = None,
    serving_at: str | None = None,
    deep: bool = False,
    cache: bool = True,
) -> Profile:
    """Make a static profile of `binary`, without running it."""
    tree = Root(None if root is None else os.fspath(root))
    return assemble(_recipe(binary, libraries, execs, tree, serving_at, deep), "static", {}, cache)


def learn(
    command: Sequence[_Path],
    *,
    workload: str | None = None,
    libraries: Iterable[_Path] = (),
    execs: Iterable[_Path] = (),
    serving_at: str | None = None,
    mode: str = "hybrid",
    deep: bool = False,
    cache: bool = True,
) -> Profile:
    """Run `command`, unconfined, and make a profile from that run and from analysis."""
    if isinstance(command, str) or not command:
        raise SyslaceError("the command must be a list, such as ['nginx', '-c', 'demo.conf']")
    if mode not in MODES:
        raise SyslaceError(f"{mode!r} is not a mode; use one of {', '.join(MODES)}")
    words = tuple(os.fspath(word) for word in command)
    image = image_of(find_command(words[0]))
    recipe = _recipe(image, libraries, execs, Root(), serving_at, deep)
    # Whatever analysis would refuse, refuse before the run and not after it.
    Search(image, Root())
    trace = trace_command(words, workload)
    observations = observe(trace, recipe, has_workload=workload is not None)
    return assemble(replace(recipe, command=words, workload=workload), mode, observations, cache)


def _recipe(
    binary: _Path,
    libraries: Iterable[_Path],
    execs: Iterable[_Path],
    root: Root,
    serving_at: str | None,
    deep: bool,
) -> Recipe:
    def located(paths: Iterable[_Path], is_program: bool) -> tuple[str, ...]:
        listed = [paths] if isinstance(paths, str | os.PathLike) else paths
        return tuple(dict.fromkeys(_locate(os.fspath(at), root, is_program) for at in listed))

    if deep:
        require_angr()
    if serving_at is not None:
        check_trigger(serving_at)
    (path,) = located([binary], is_program=True)
    return Recipe(
        path, located(libraries, False), located(execs, True), root.folder, serving_at, deep
    )


def _locate(name: str, root: Root, is_program: bool) -> str:
    """An absolute path with its symbolic links kept, so that it still holds after an upgrade."""
    if root.folder is not None:
        path = root.from_user(name)
    else:
        path = os.path.abspath(find_program(name) if is_program else name)
    ElfFile(path, root)
    return path
