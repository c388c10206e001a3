"""The profile's JSON form: deterministic, versioned, and checked in full when it is read."""

import json
import os
from collections.abc import Collection, Mapping
from dataclasses import asdict
from typing import Any, TypeVar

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

FORMAT = "syslace-profile"
VERSION = 1
MAX_PROFILE_BYTES = 64 << 20

_T = TypeVar("_T")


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
        "format": FORMAT,
        "version": VERSION,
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
        items = (
            f"{inner}{json.dumps(key)}: {_lay_out(item, inner)}" for key, item in value.items()
        )
        return "{\n" + ",\n".join(items) + f"\n{indent}}}"
    if isinstance(value, list) and value:
        return "[\n" + ",\n".join(inner + _lay_out(item, inner) for item in value) + f"\n{indent}]"
    return json.dumps(value)


class _Damage(Exception):
    pass


def parse_profile(data: bytes, source: str) -> Profile:
    if len(data) > MAX_PROFILE_BYTES:
        raise SyslaceError(
            f"{source} is over the {MAX_PROFILE_BYTES >> 20} MiB size limit; check the path"
        )
    remedy = "restore it, or make a new one with 'syslace learn' or 'syslace generate'"
    try:
        document = json.loads(data, object_pairs_hook=_without_repeats)
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise SyslaceError(f"{source} is not a syslace profile; {remedy}")
        version = _field(document, "version", int)
        if version > VERSION:
            raise SyslaceError(
                f"{source} has format version {version}, and this syslace reads up to {VERSION}; "
                "upgrade syslace"
            )
        _require(version == VERSION, f"unknown version {version}")
        return _parse_document(document)
    except (ValueError, RecursionError) as error:
        raise SyslaceError(f"{source} is damaged: not valid JSON ({error}); {remedy}") from None
    except (_Damage, RuleFault) as damage:
        raise SyslaceError(f"{source} is damaged: {damage}; {remedy}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    _require(len(members) == len(pairs), "an object has the same key twice")
    return members


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise _Damage(fault)


def _field(parent: object, key: str, kind: type[_T]) -> _T:
    if not isinstance(parent, dict) or type(parent.get(key)) is not kind:
        raise _Damage(f"{key!r} is missing or of the wrong type")
    value: _T = parent[key]
    return value


def _optional(parent: dict[str, Any], key: str, kind: type[_T]) -> _T | None:
    return None if key in parent and parent[key] is None else _field(parent, key, kind)


def _items(parent: object, key: str, kind: type[_T]) -> tuple[_T, ...]:
    items = tuple(_field(parent, key, list))
    _require(all(type(item) is kind for item in items), f"{key!r} has an item of the wrong type")
    return items


def _words(parent: object, key: str) -> tuple[int, ...]:
    words = _items(parent, key, int)
    _require(all(0 <= word < 1 << 32 for word in words), f"{key!r} has a number out of range")
    return words


def _known(names: Collection[str], known: Collection[str], what: str) -> None:
    for name in names:
        _require(name in known, f"unknown {what} {name[:200]!r}")


def _is_path(text: str) -> bool:
    try:
        return text.startswith("/") and b"\0" not in os.fsencode(text)
    except UnicodeError:
        return False


def _parse_document(document: dict[str, Any]) -> Profile:
    _known([_field(document, "architecture", str)], [ARCHITECTURE], "architecture")
    mode = _field(document, "mode", str)
    _known([mode], MODES, "mode")
    files = _field(document, "files", dict)
    links = _field(document, "links", dict)
    _known([_field(links, path, str) for path in links], files, "file")
    for path in (*files, *links):
        _require(_is_path(path), f"{path[:200]!r} is not an absolute path")
    for path in files:
        _field(files, path, str)
    programs = tuple(_parse_program(entry, files) for entry in _items(document, "programs", dict))
    _require(programs, "it covers no program")
    recipe = _parse_recipe(_field(document, "recipe", dict))
    rules = parse_tables(_field(document, "rules", dict))
    return Profile(
        mode, programs, files, _items(document, "assumptions", str), recipe, rules, links
    )


def _parse_recipe(entry: dict[str, Any]) -> Recipe:
    recipe = Recipe(
        binary=_field(entry, "binary", str),
        libraries=_items(entry, "libraries", str),
        execs=_items(entry, "execs", str),
        root=_optional(entry, "root", str),
        serving_at=_optional(entry, "serving_at", str),
        deep=_field(entry, "deep", bool),
        command=_items(entry, "command", str),
        workload=_optional(entry, "workload", str),
        trace_arguments=_field(entry, "trace_arguments", bool),
    )
    paths = (recipe.binary, *recipe.libraries, *recipe.execs, recipe.root or "/")
    _require(all(map(_is_path, paths)), "the recipe has a path that is not absolute")
    return recipe


def _parse_program(entry: dict[str, Any], files: Collection[str]) -> Program:
    path = _field(entry, "path", str)
    libraries, plugins = _items(entry, "libraries", str), _items(entry, "plugins", str)
    _known([path, *libraries, *plugins], files, "file")
    listed = _field(entry, "phases", dict)
    _known(listed, PHASES, "phase")
    _require(
        list(listed) == [MAIN] or (INIT in listed and MAIN not in listed),
        "a program needs either 'main' alone, or 'init'",
    )
    phases = {name: _parse_phase(listed[name], files) for name in PHASES if name in listed}
    _require(all(name == INIT for name in phases if phases[name].unseen), "'unseen' outside 'init'")
    triggers = tuple(_parse_trigger(item, files) for item in _items(entry, "triggers", dict))
    _require(
        {trigger.phase for trigger in triggers} == phases.keys() - {MAIN, INIT},
        "the triggers do not match the phases",
    )
    _require(
        sum(isinstance(trigger.at, Origin) for trigger in triggers) <= MAX_ADDRESS_TRIGGERS,
        f"more than {MAX_ADDRESS_TRIGGERS} address triggers",
    )
    counts = _field(entry, "startup_counts", dict)
    _known(counts, NUMBERS, "system call")
    _require(all(_field(counts, name, int) > 0 for name in counts), "a count is not positive")
    return Program(path, libraries, plugins, phases, triggers, counts)


def _parse_trigger(entry: dict[str, Any], files: Collection[str]) -> Trigger:
    try:
        at, *stack = map(parse_place, [_field(entry, "at", str), *_items(entry, "stack", str)])
    except SyslaceError:
        raise _Damage("a trigger names no address or call") from None
    calls = tuple(place for place in stack if isinstance(place, Origin))
    _require(len(calls) == len(stack), "a trigger's stack holds something other than an address")
    _known([place.file for place in (at, *calls) if isinstance(place, Origin)], files, "file")
    return Trigger(
        _field(entry, "phase", str),
        at,
        _field(entry, "any_thread", bool),
        calls,
        _optional(entry, "function", str),
        _optional(entry, "callee", str),
    )


def _parse_phase(entry: object, files: Collection[str]) -> Phase:
    calls, unseen = _field(entry, "calls", dict), _field(entry, "unseen", dict)
    _known([*calls, *unseen], NUMBERS, "system call")
    _require(calls.keys().isdisjoint(unseen), "a call is both allowed and unseen")
    return Phase(
        {name: _parse_call(_field(calls, name, dict), files) for name in calls},
        {name: _parse_call(_field(unseen, name, dict), files) for name in unseen},
    )


def _parse_call(entry: dict[str, Any], files: Collection[str]) -> Call:
    evidence, successors = _items(entry, "evidence", str), _items(entry, "next", str)
    _known(evidence, EVIDENCE, "evidence")
    _known(successors, NUMBERS, "system call")
    listed = _optional(entry, "origins", dict)
    origins = None
    if listed is not None:
        _known(listed, files, "file")
        origins = frozenset(Origin(file, at) for file in listed for at in _words(listed, file))
    arguments = tuple(_parse_argument(item) for item in _items(entry, "arguments", dict))
    indexes = {rule.index for rule in arguments}
    _require(len(indexes) == len(arguments), "a call has two rules for one argument")
    return Call(frozenset(evidence), frozenset(successors), origins, arguments)


def _parse_argument(entry: dict[str, Any]) -> ArgumentRule:
    index, mask = _field(entry, "index", int), _field(entry, "mask", int)
    _require(0 <= index < 6 and 0 < mask < 1 << 32, "an argument rule is out of range")
    return ArgumentRule(index, mask, frozenset(_words(entry, "values")))
