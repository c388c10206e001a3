"""Makes a profile again, for files that have changed or with more traces."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from syslace.analyzer.analysis import Analysis
from syslace.analyzer.root import Root
from syslace.pipeline.assembly import assemble
from syslace.pipeline.landmarks import find_again
from syslace.pipeline.staleness import changed_files
from syslace.pipeline.traces import load_traces
from syslace.pipeline.triggers import blocks_of, describe_trigger, named_triggers
from syslace.pipeline.union import files_of, join_programs
from syslace.pipeline.user_rules import apply_rules
from syslace.policy.errors import SyslaceError
from syslace.policy.profile import Origin, Profile, Program, Trigger
from syslace.policy.trace import ANYWHERE, FOUND_IN, Activity, Record, Step, Trace

__all__ = ["rebuild", "recall", "refresh"]

_LOG = logging.getLogger("syslace")


def refresh(
    profile: Profile, root: Root, traces: Sequence[str] = (), cache: bool = True
) -> Profile:
    return rebuild(profile, root, set(changed_files(profile, root)), traces, cache)


def rebuild(
    profile: Profile, root: Root, changed: set[str], traces: Sequence[str] = (), cache: bool = True
) -> Profile:
    """A program with no `changed` file keeps all that it was allowed."""
    recipe = replace(
        profile.recipe,
        root=root.folder,
        execs=tuple(filter(root.is_file, profile.recipe.execs)),
        libraries=tuple(filter(root.is_file, profile.recipe.libraries)),
    )
    paths = [
        root.resolve(path) for path in (recipe.binary, *(p.path for p in profile.programs[1:]))
    ]
    earlier = dict(zip(paths, profile.programs, strict=True))
    trace = Trace()
    for path, program in earlier.items():
        trace.activity(path).absorb(recall(program, root, profile.links))
        trace.counts |= Counter(program.startup_counts)
    trace.absorb(load_traces(traces, paths, root, may_be_empty=True))
    mode = profile.mode
    if changed and (mode == "traced" or recipe.trace_arguments):
        _LOG.warning("a trace says too little of a new build, so analysis takes its place")
        mode = "hybrid" if mode == "traced" else mode
        recipe = replace(recipe, trace_arguments=False)
    elif mode == "traced":
        _LOG.warning("this widens a traced profile's origins and transitions to those of analysis")

    def carry_over(analysis: Analysis, _activity: Activity) -> list[Trigger]:
        program = earlier.get(analysis.linked.executable.path)
        return _carried(analysis, program, changed, recipe.serving_at) if program else []

    fresh = assemble(recipe, mode, trace, profile.rules, cache, carry_over)
    programs = tuple(
        join_programs(new, old)
        if (old := earlier.get(new.path)) and changed.isdisjoint(files_of(old))
        else new
        for new in fresh.programs
    )
    files = {path: was for path, was in profile.files.items() if path not in changed}
    files.update(fresh.files)
    used = {path for program in programs for path in files_of(program)}
    assumptions = fresh.assumptions if changed else (*profile.assumptions, *fresh.assumptions)
    fresh = replace(
        fresh,
        programs=programs,
        files={path: files[path] for path in used},
        links={
            **{link: was for link, was in profile.links.items() if was in used - changed},
            **fresh.links,
        },
        assumptions=tuple(dict.fromkeys(assumptions)),
    )
    return apply_rules(fresh, profile.rules, inherited=True)


def recall(program: Program, root: Root, links: Mapping[str, str]) -> Activity:
    """What the profile still tells of the traces that it was made from."""
    activity = Activity(is_ordered=False)
    for path in (*program.libraries, *program.plugins):
        names = [link for link, was in links.items() if was == path and root.is_file(link)]
        activity.add_files(map(root.resolve, names or [path]))
        if path in program.plugins and not names and not root.is_file(path):
            _LOG.warning(f"the plug-in {path} is gone; if another took its place, learn again")
    for title, phase in program.phases.items():
        for name, call in phase.calls.items():
            if "seen" in call.evidence:
                # Analysis missed such a call once, and will again.
                origin = ANYWHERE if call.origins is None and "user" not in call.evidence else None
                values = {r.index: set(r.values) for r in call.arguments if r.mask.bit_count() > 1}
                found = FOUND_IN.get(title, 0)
                activity.add(Step(None, name, origin, None), Record(found, found, values))
    return activity


def _carried(
    analysis: Analysis, program: Program, changed: set[str], named: str | None
) -> list[Trigger]:
    triggers = [_moved(analysis, program, trigger, changed) for trigger in program.triggers]
    if None not in triggers:
        return list(filter(None, triggers))
    if named and named.startswith("function:") and all(t.any_thread for t in program.triggers):
        try:
            return named_triggers(analysis, named)
        except SyslaceError:
            pass
    _LOG.warning(
        f"the trigger of {program.path} was lost with the old build, so it has one static phase; "
        "learn it again to get phases back"
    )
    return []


def _moved(
    analysis: Analysis, program: Program, trigger: Trigger, changed: set[str]
) -> Trigger | None:
    if isinstance(trigger.at, Origin) and trigger.at.file in changed:
        is_own = trigger.at.file == program.path
        file = analysis.linked.executable.path if is_own else trigger.at.file
        if found := find_again(analysis, trigger, file):
            _LOG.info(f"the {found.phase} phase now begins at {describe_trigger(analysis, found)}")
        return found
    if not blocks_of(analysis, trigger.at):
        return None
    return replace(trigger, stack=_surviving(analysis, trigger.stack, changed))


def _surviving(
    analysis: Analysis, stack: Sequence[Origin], changed: set[str]
) -> tuple[Origin, ...]:
    """Nothing returns or jumps into the C library's frames below `main`, so those can go."""
    kept = tuple(call for call in stack if call.file not in changed)
    lost = (analysis.linked.module_named(call.file) for call in stack if call.file in changed)
    return kept if all(module and module.is_c_library for module in lost) else ()
