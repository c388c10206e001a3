"""Analyzes every program that a profile covers, and gathers the results."""

import contextlib
import gc
import logging
from collections.abc import Iterable, Iterator, Mapping

from syslace.analyzer.analysis import Analysis
from syslace.analyzer.caveats import Caveat, caveats
from syslace.analyzer.root import Root
from syslace.pipeline.observation import Observation
from syslace.pipeline.program import build_program
from syslace.pipeline.triggers import Choice, automatic_triggers, named_triggers
from syslace.policy.errors import SyslaceError
from syslace.policy.profile import Profile, Program, Recipe
from syslace.policy.syscalls import IO_URING

__all__ = ["analyze", "assemble"]

_LOG = logging.getLogger("syslace")


def analyze(path: str, recipe: Recipe, seen_files: Iterable[str], cache: bool = True) -> Analysis:
    root = Root(recipe.root)
    is_first = path == root.resolve(recipe.binary)
    with _without_garbage_collection():
        return Analysis(
            path, root, recipe.libraries if is_first else (), seen_files, cache, recipe.deep
        )


def assemble(
    recipe: Recipe, mode: str, observations: Mapping[str, Observation], cache: bool
) -> Profile:
    root = Root(recipe.root)
    named = [root.resolve(path) for path in (recipe.binary, *recipe.execs)]
    programs: list[Program] = []
    files: dict[str, str] = {}
    notes: list[Caveat] = []
    for path in dict.fromkeys([*named, *observations]):
        observation = observations.get(path, Observation())
        try:
            analysis = analyze(path, recipe, observation.files, cache)
        except SyslaceError as error:
            if path in named:
                raise
            _LOG.warning(f"the run started a program that the profile cannot cover: {error}")
            continue
        with _without_garbage_collection():
            choices = _choose_triggers(
                analysis, observation, None if programs else recipe.serving_at
            )
            programs.append(build_program(analysis, observation, choices, mode))
        files |= {module.path: module.elf.identity for module in analysis.linked.modules}
        notes += [*caveats(analysis), *_about_run(path, observation, choices)]
    notes += _about_profile(programs, mode)
    for note in dict.fromkeys(notes):
        if note.warning and not (note.settled_by_trace and observations):
            _LOG.warning(note.warning)
    assumptions = tuple(dict.fromkeys(note.assumption for note in notes))
    return Profile(mode, tuple(programs), files, assumptions, recipe)


def _choose_triggers(
    analysis: Analysis, observation: Observation, named: str | None
) -> list[Choice]:
    if named is not None:
        return named_triggers(analysis, named)
    if not observation.waits:
        return [Choice(trigger) for trigger in observation.triggers]
    choices = automatic_triggers(analysis, observation.waits)
    for trigger, _ in choices:
        place = str(trigger) if isinstance(trigger.at, str) else analysis.describe(trigger.at)
        _LOG.info(f"the {trigger.phase} phase begins at {place}")
    return choices


def _about_run(path: str, observation: Observation, choices: list[Choice]) -> Iterator[Caveat]:
    if any(choice.stack for choice in choices):
        yield Caveat(
            f"After a trigger, an exception or longjmp in {path} crosses no indirect call "
            "but those that were on the traced stack."
        )
    if any(step.call in IO_URING for steps in observation.steps.values() for step in steps):
        yield Caveat(
            f"{path} works when io_uring answers ENOSYS.",
            f"{path} tried io_uring, which will answer ENOSYS; check that it falls back",
        )


def _about_profile(programs: list[Program], mode: str) -> Iterator[Caveat]:
    if any(phase.can_exec for program in programs for phase in program.phases.values()):
        alone = (
            f"{programs[0].path} can start other programs (execve), and none is named; "
            "starting one is a violation, so name each with --exec"
        )
        yield Caveat(
            "No program is started but those that the profile covers.",
            alone if len(programs) == 1 else None,
            settled_by_trace=True,
        )
    if mode == "traced":
        yield Caveat(
            "The program does nothing that the traced run did not.",
            "a traced profile is fragile: it denies whatever this run did not do, "
            "such as a reload or a slow client; prefer --mode hybrid",
        )


@contextlib.contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """The graph is millions of small objects, and scanning them would double the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
