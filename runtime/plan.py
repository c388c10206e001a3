"""Packs a profile, its filters and the options for the supervisor. supervisor/plan.h reads it."""

import os
import shlex
import struct
from collections.abc import Iterable

from syslace.codegen.maps import CALLS_PER_PHASE, compile_maps
from syslace.codegen.rule_tables import compile_rules
from syslace.policy.profile import MARKER, NOTIFY, VDSO, Origin, Profile, Program
from syslace.policy.syscalls import IO_URING_OPERATIONS, MARKER_NUMBER, NAMES, NUMBERS, SIGNATURES
from syslace.runtime.filters import Filters, vdso_sites
from syslace.runtime.options import Options
from syslace.runtime.rings import allowed_operations, kernel_filters_rings

__all__ = ["pack_plan", "plan_files"]

_NO_FILE = 0xFFFFFFFF
_PLACES = NUMBERS | {MARKER: MARKER_NUMBER, NOTIFY: 0xFFFFFFFF}


def plan_files(profile: Profile) -> dict[str, int]:
    """Numbers the files that the supervisor must recognise: few, as most make no call."""
    paths = {VDSO}
    for program in profile.programs:
        paths.add(program.path)
        paths.update(
            trigger.at.file for trigger in program.triggers if isinstance(trigger.at, Origin)
        )
        calls = (call for phase in program.phases.values() for call in phase.possible.values())
        paths.update(origin.file for call in calls for origin in call.origins or ())
    return {path: number for number, path in enumerate(sorted(paths))}


def pack_plan(profile: Profile, filters: Filters, options: Options, filter_path: str) -> bytes:
    packer = _Packer(plan_files(profile))
    for program in profile.programs:
        packer.add_program(program, filters)
    phases = [phase for program in profile.programs for phase in program.phases.values()]
    maps = compile_maps(phases, packer.files, vdso_sites())
    rules, selectors = compile_rules(
        profile.rules, [name for program in profile.programs for name in program.phases]
    )
    user_rules = _words((*rule[:-1], packer.string(rule.text)) for rule in rules)
    operations = allowed_operations(profile)
    operations = operations if operations and kernel_filters_rings() else set()
    settings = _words([packer.settings(options, filter_path)])
    calls = (NAMES.get(number, "") for number in range(CALLS_PER_PHASE))
    names = _words((packer.string(name), packer.string(SIGNATURES.get(name, ""))) for name in calls)
    paths = _words([packer.string(path)] for path in packer.files)
    sections = (
        *(settings, packer.strings, names, paths),
        *(_words(packer.programs), _words(packer.phases), _words(packer.triggers)),
        *(packer.instructions, _words(packer.patches)),
        *(maps.rules, maps.transitions, maps.origins, maps.arguments),
        *(user_rules, _words(selectors)),
        _words([sorted(IO_URING_OPERATIONS[name] for name in operations)]),
    )
    return b"".join(struct.pack("<Q", len(s)) + s + bytes(-len(s) % 8) for s in sections)


def _words(rows: Iterable[Iterable[int]]) -> bytes:
    return b"".join(struct.pack("<I", word) for row in rows for word in row)


class _Packer:
    def __init__(self, files: dict[str, int]) -> None:
        self.files = files
        self.strings, self.instructions = bytearray(), bytearray()
        self.programs: list[tuple[int, ...]] = []
        self.phases: list[tuple[int, ...]] = []
        self.triggers: list[tuple[int, ...]] = []
        self.patches: list[tuple[int, ...]] = []

    def string(self, text: str) -> int:
        offset = len(self.strings)
        self.strings += os.fsencode(text) + b"\0"
        return offset

    def settings(self, options: Options, filter_path: str) -> tuple[int, ...]:
        log = options.log or ""
        return (
            *(options.audit, options.strict_init, options.answer_errno),
            *(options.sees_every_call, options.caches_arguments),
            *map(self.string, (log, options.statistics or "", filter_path)),
            *map(self.string, (shlex.quote(options.profile_path), log and shlex.quote(log))),
        )

    def add_program(self, program: Program, filters: Filters) -> None:
        numbers = {name: len(self.phases) + index for index, name in enumerate(program.phases)}
        expected = {program.path, *program.libraries}
        for name in program.phases:
            instructions, patches, triggers = (
                len(self.instructions),
                len(self.patches),
                len(self.triggers),
            )
            if compiled := filters[program.path, name]:
                self.instructions += compiled.program
                for at, (file, offset) in compiled.patches:
                    self.patches.append((at, self.files[file], offset, file in expected))
            for trigger in program.triggers_out_of(name):
                place = self._place(trigger.at)
                self.triggers.append((numbers[trigger.phase], *place, trigger.any_thread))
            self.phases.append(
                (
                    *(self.string(name), len(self.programs)),
                    *(instructions // 8, (len(self.instructions) - instructions) // 8),
                    *(patches, len(self.patches) - patches),
                    *(triggers, len(self.triggers) - triggers),
                )
            )
        self.programs.append((self.files[program.path], min(numbers.values())))

    def _place(self, at: Origin | str) -> tuple[int, int]:
        if isinstance(at, Origin):
            return self.files[at.file], at.offset
        return _NO_FILE, _PLACES[at]
