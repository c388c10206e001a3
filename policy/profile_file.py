"""The profile's JSON form: deterministic, versioned, and checked in full when it is read."""

import json
import os
from collections.abc import Collection, Mapping
from dataclasses import asdict
from typing import Any

from syslace.policy.document import (
    Damage,
    Format,
    field,
    is_path,
    items,
    known,
    optional,
    require,
    words,
)
from syslace.policy.errors import SyslaceError
from syslace.policy.profile import (
    EVIDENCE,
    INIT,
    MAIN,
    MAX_ADDRESS_TRIGGERS,
    MODES,
    PHASES,
    ArgumentRule,
    Call,
    Origin,
    Phase,
    Profile,
    Program,
    Recipe,
    Trigger,
    parse_place,
)
from syslace.policy.rules_form import RuleFault, dump_rules, parse_tables
from syslace.policy.storage import write_atomically
from syslace.policy.syscalls import ARCHITECTURE, NUMBERS

__all__ = ["MAX_PROFILE_BYTES", "dump_profile", "load_profile", "parse_profile", "save_profile"]

MAX_PROFILE_BYTES = 64 << 20

_FORMAT = Format(
    "profile",
    1,
    MAX_PROFILE_BYTES,
    "restore it, or make a new one with 'syslace learn' or 'syslace generate'",
)


class _OneLine(dict[str, Any]):
    pass


def save_profile(profile: Profile, path: str | os.PathLike[str]) -> None:
    """Write `profile` to `path`, atomically."""
    write_atomically(path, dump_profile(profile).encode())


def load_profile(path: str | os.PathLike[str]) -> Profile:
    """Read the profile at `path`, or raise SyslaceError."""
    try:
        with open(path, "rb") as stream:
            data = stream.read(MAX_PROFILE_BYTES + 1)
    except OSError as error:
        raise SyslaceError(
            f"cannot read the profile {path}: {error.strerror}; "
            "check the path, or make one with 'syslace learn' or 'syslace generate'"
        ) from None
    return parse_profile(data, os.fspath(path))


def dump_profile(profile: Profile) -> str:
    document = {
        **_FORMAT.heading,
        "architecture": ARCHITECTURE,
        "mode": profile.mode,
        "recipe": asdict(profile.recipe),
        "rules": {kind: list(map(_OneLine, t)) for kind, t in dump_rules(profile.rules).items()},
        "assumptions": list(profile.assumptions),
        "files": dict(sorted(profile.files.items())),
        "links": dict(sorted(profile.links.items())),
        "programs": [_dump_program(program) for program in profile.programs],
    }
    return _lay_out(document, "") + "\n"


def _dump_program(program: Program) -> dict[str, object]:
    phases = {}
    for name, phase in program.phases.items():
        phases[name] = {"calls": _dump_calls(phase.calls), "unseen": _dump_calls(phase.unseen)}
    return {
        "path": program.path,
        "libraries": list(program.libraries),
        "plugins": list(program.plugins),
        "triggers": [_dump_trigger(trigger) for trigger in program.triggers],
        "startup_counts": _OneLine(sorted(program.startup_counts.items())),
        "phases": phases,
    }


def _dump_trigger(trigger: Trigger) -> dict[str, object]:
    return {
        "phase": trigger.phase,
        "at": str(trigger),
        "any_thread": trigger.any_thread,
        "function": trigger.function,
        "callee": trigger.callee,
        "stack": [f"address:{call}" for call in trigger.stack],
    }


def _dump_calls(calls: Mapping[str, Call]) -> dict[str, object]:
    return {
        name: {
            "evidence": tuple(kind for kind in EVIDENCE if kind in call.evidence),
            "next": tuple(sorted(call.successors)),
            "origins": None if call.origins is None else _dump_origins(call.origins),
            "arguments": tuple(
                {"index": rule.index, "mask": rule.mask, "values": sorted(rule.values)}
                for rule in call.arguments
            ),
        }
        for name, call in sorted(calls.items())
    }


def _dump_origins(origins: frozenset[Origin]) -> dict[str, tuple[int, ...]]:
    return {
        file: tuple(sorted(origin.offset for origin in origins if origin.file == file))
        for file in sorted({origin.file for origin in origins})
    }


def _lay_out(value: object, indent: str) -> str:
    """Like json.dumps with an indent, but for short diffs a tuple or _OneLine is not split."""
    inner = indent + "  "
    if type(value) is dict and value:
        members = (
            f"{inner}{json.dumps(key)}: {_lay_out(item, inner)}" for key, item in value.items()
        )
        return "{\n" + ",\n".join(members) + f"\n{indent}}}"
    if isinstance(value, list) and value:
        return "[\n" + ",\n".join(inner + _lay_out(item, inner) for item in value) + f"\n{indent}]"
    return json.dumps(value)


def parse_profile(data: bytes, source: str) -> Profile:
    return _FORMAT.parse(data, source, _parse_document)


def _parse_document(document: dict[str, Any]) -> Profile:
    known([field(document, "architecture", str)], [ARCHITECTURE], "architecture")
    mode = field(document, "mode", str)
    known([mode], MODES, "mode")
    files = field(document, "files", dict)
    links = field(document, "links", dict)
    known([field(links, path, str) for path in links], files, "file")
    for path in (*files, *links):
        require(is_path(path), f"{path[:200]!r} is not an absolute path")
    for path in files:
        field(files, path, str)
    programs = tuple(_parse_program(entry, files) for entry in items(document, "programs", dict))
    require(programs, "it covers no program")
    recipe = _parse_recipe(field(document, "recipe", dict))
    try:
        rules = parse_tables(field(document, "rules", dict))
    except RuleFault as fault:
        raise Damage(str(fault)) from None
    return Profile(mode, programs, files, items(document, "assumptions", str), recipe, rules, links)


def _parse_recipe(entry: dict[str, Any]) -> Recipe:
    recipe = Recipe(
        binary=field(entry, "binary", str),
        libraries=items(entry, "libraries", str),
        execs=items(entry, "execs", str),
        root=optional(entry, "root", str),
        serving_at=optional(entry, "serving_at", str),
        deep=field(entry, "deep", bool),
        command=items(entry, "command", str),
        workload=optional(entry, "workload", str),
        trace_arguments=field(entry, "trace_arguments", bool),
    )
    paths = (recipe.binary, *recipe.libraries, *recipe.execs, recipe.root or "/")
    require(all(map(is_path, paths)), "the recipe has a path that is not absolute")
    return recipe


def _parse_program(entry: dict[str, Any], files: Collection[str]) -> Program:
    path = field(entry, "path", str)
    libraries, plugins = items(entry, "libraries", str), items(entry, "plugins", str)
    known([path, *libraries, *plugins], files, "file")
    listed = field(entry, "phases", dict)
    known(listed, PHASES, "phase")
    require(
        list(listed) == [MAIN] or (INIT in listed and MAIN not in listed),
        "a program needs either 'main' alone, or 'init'",
    )
    phases = {name: _parse_phase(listed[name], files) for name in PHASES if name in listed}
    require(all(name == INIT for name in phases if phases[name].unseen), "'unseen' outside 'init'")
    triggers = tuple(_parse_trigger(item, files) for item in items(entry, "triggers", dict))
    require(
        {trigger.phase for trigger in triggers} == phases.keys() - {MAIN, INIT},
        "the triggers do not match the phases",
    )
    require(
        sum(isinstance(trigger.at, Origin) for trigger in triggers) <= MAX_ADDRESS_TRIGGERS,
        f"more than {MAX_ADDRESS_TRIGGERS} address triggers",
    )
    counts = field(entry, "startup_counts", dict)
    known(counts, NUMBERS, "system call")
    require(all(field(counts, name, int) > 0 for name in counts), "a count is not positive")
    return Program(path, libraries, plugins, phases, triggers, counts)


def _parse_trigger(entry: dict[str, Any], files: Collection[str]) -> Trigger:
    try:
        at, *stack = map(parse_place, [field(entry, "at", str), *items(entry, "stack", str)])
    except SyslaceError:
        raise Damage("a trigger names no address or call") from None
    calls = tuple(place for place in stack if isinstance(place, Origin))
    require(len(calls) == len(stack), "a trigger's stack holds something other than an address")
    known([place.file for place in (at, *calls) if isinstance(place, Origin)], files, "file")
    return Trigger(
        field(entry, "phase", str),
        at,
        field(entry, "any_thread", bool),
        calls,
        optional(entry, "function", str),
        optional(entry, "callee", str),
    )


def _parse_phase(entry: object, files: Collection[str]) -> Phase:
    calls, unseen = field(entry, "calls", dict), field(entry, "unseen", dict)
    known([*calls, *unseen], NUMBERS, "system call")
    require(calls.keys().isdisjoint(unseen), "a call is both allowed and unseen")
    return Phase(
        {name: _parse_call(field(calls, name, dict), files) for name in calls},
        {name: _parse_call(field(unseen, name, dict), files) for name in unseen},
    )


def _parse_call(entry: dict[str, Any], files: Collection[str]) -> Call:
    evidence, successors = items(entry, "evidence", str), items(entry, "next", str)
    known(evidence, EVIDENCE, "evidence")
    known(successors, NUMBERS, "system call")
    listed = optional(entry, "origins", dict)
    origins = None
    if listed is not None:
        known(listed, files, "file")
        origins = frozenset(Origin(file, at) for file in listed for at in words(listed, file))
    arguments = tuple(_parse_argument(item) for item in items(entry, "arguments", dict))
    indexes = {rule.index for rule in arguments}
    require(len(indexes) == len(arguments), "a call has two rules for one argument")
    return Call(frozenset(evidence), frozenset(successors), origins, arguments)


def _parse_argument(entry: dict[str, Any]) -> ArgumentRule:
    index, mask = field(entry, "index", int), field(entry, "mask", int)
    require(0 <= index < 6 and 0 < mask < 1 << 32, "an argument rule is out of range")
    return ArgumentRule(index, mask, frozenset(words(entry, "values")))
