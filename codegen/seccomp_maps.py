"""What the Seccomp-eBPF filter's maps hold beside the profile's tables: triggers, rules and paths.

kernel/bpf/seccomp_maps.h declares the maps, and seccomp_state.h the types.
"""

import struct
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from syslace.codegen.maps import CALLS_PER_PHASE, trigger_number
from syslace.codegen.path_automaton import compile_paths
from syslace.codegen.rule_tables import compile_rules
from syslace.codegen.ruled_calls import pack_ruled_calls, pack_tallies
from syslace.policy.errors import SyslaceError
from syslace.policy.profile import NOTIFY, PHASES, Origin, Profile, Program, Trigger
from syslace.policy.rules import Rules
from syslace.policy.syscalls import NUMBERS, SIGNATURES

__all__ = ["MapContents", "compile_seccomp_maps", "needs_help", "rules_fit", "unhelped_programs"]

_MAX_PROCESSES = 16384
# Room for the inodes that upgrades bring.
_LATER_FILES = 1024
_ROW = struct.Struct("<IB3x")


class MapContents(NamedTuple):
    """`entries` has each key followed by its value."""

    capacity: int
    entries: bytes = b""


def _is_unseen_by_filter(trigger: Trigger) -> bool:
    return isinstance(trigger.at, Origin) or trigger.at == NOTIFY


def needs_help(profile: Profile, program: Program, phase: str) -> bool:
    """Whether a process in that phase can come to a trigger that only a tracer sees."""
    ahead = program.triggers_out_of(phase)
    if program.phases[phase].can_exec:
        # After an exec of itself it may stay in `init`, if that is only its whole-program set.
        is_init_other = profile.mode == "traced" or any(rule.phase for rule in profile.rules)
        reachable = (other for other in profile.programs if other is not program or is_init_other)
        ahead += [trigger for other in reachable for trigger in other.triggers]
    return any(map(_is_unseen_by_filter, ahead))


def unhelped_programs(profile: Profile) -> list[str]:
    """Those that could start themselves again, untraced, and so never come to their trigger."""
    return [
        program.path
        for program in profile.programs
        if any(map(_is_unseen_by_filter, program.triggers))
        and any(
            p.can_exec and not needs_help(profile, program, n) for n, p in program.phases.items()
        )
    ]


def rules_fit(rules: Rules) -> bool:
    try:
        pack_ruled_calls(*compile_rules(rules, PHASES), compile_paths(rules))
    except SyslaceError:
        return False
    return True


def compile_seccomp_maps(profile: Profile, files: int) -> dict[str, MapContents]:
    """By the map's name. Raises SyslaceError if the rules do not fit."""
    phases = [(program, name) for program in profile.programs for name in program.phases]
    entries, placed = compile_rules(profile.rules, [name for _, name in phases])
    paths = compile_paths(profile.rules)
    ruled = pack_ruled_calls(entries, placed, paths)
    tallies, times = pack_tallies(entries)
    helped = [needs_help(profile, program, name) for program, name in phases]
    triggers = dict(reversed(list(_call_triggers(profile))))
    facts = [
        bytes([name == next(iter(program.phases)), any(p == at for p, _ in triggers), helped[at]])
        for at, (program, name) in enumerate(phases)
    ]
    return {
        "phases": _array(facts),
        "call_triggers": MapContents(
            max(len(triggers), 1),
            b"".join(struct.pack("<4I", *key, *target) for key, target in triggers.items()),
        ),
        "rows": _sparse_array(len(phases) * CALLS_PER_PHASE, _row_facts(len(phases), ruled)),
        "ruled_calls": _array(ruled.values()),
        "tallies": _array(tallies),
        "times": MapContents(max(times, 1)),
        "files": MapContents(files + _LATER_FILES),
        "announced": MapContents(_MAX_PROCESSES if any(helped) else 1),
        "path_tables": _array([paths.table] if paths.table else []),
    }


def _call_triggers(profile: Profile) -> Iterator[tuple[tuple[int, int], tuple[int, bool]]]:
    """From a phase and a call's number to the next phase, and whether any thread's call counts."""
    first = 0
    for program in profile.programs:
        numbers = {name: first + index for index, name in enumerate(program.phases)}
        first += len(numbers)
        for name, number in numbers.items():
            for trigger in program.triggers_out_of(name):
                if isinstance(trigger.at, str) and trigger.at != NOTIFY:
                    target = numbers[trigger.phase], trigger.any_thread
                    yield (number, trigger_number(trigger.at)), target


def _row_facts(phases: int, ruled: Mapping[int, bytes]) -> dict[int, bytes]:
    texts = {
        phase * CALLS_PER_PHASE + NUMBERS[name]: 1 << kinds.index("s")
        for phase in range(phases)
        for name, kinds in SIGNATURES.items()
        if "s" in kinds
    }
    places = {row: index + 1 for index, row in enumerate(ruled)}
    return {row: _ROW.pack(places.get(row, 0), texts.get(row, 0)) for row in {*texts, *places}}


def _array(values: Iterable[bytes]) -> MapContents:
    by_index = dict(enumerate(values))
    return _sparse_array(max(len(by_index), 1), by_index)


def _sparse_array(capacity: int, values: Mapping[int, bytes]) -> MapContents:
    return MapContents(capacity, b"".join(struct.pack("<I", i) + values[i] for i in sorted(values)))
