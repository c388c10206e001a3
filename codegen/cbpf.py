"""A phase as a classic BPF filter, which allows outright or else asks the supervisor."""

import errno
import struct
from collections.abc import Collection, Iterable
from itertools import groupby
from typing import NamedTuple

from syslace.codegen.maps import CALLS_PER_PHASE, Standing, sites_of, standing_of
from syslace.policy.families import Selector
from syslace.policy.profile import ArgumentRule, Origin, Phase
from syslace.policy.rules import Condition
from syslace.policy.syscalls import ALWAYS_ENOSYS, NAMES, NEWER_FORMS

__all__ = ["MAX_INSTRUCTIONS", "Filter", "compile_filter"]

MAX_INSTRUCTIONS = 4096

_LOAD, _LOAD_X, _AND, _RETURN = 0x20, 0x01, 0x54, 0x06
_JUMP, _IF_EQUAL, _IF_EQUAL_X, _IF_AT_LEAST, _IF_ANY_BIT = 0x05, 0x15, 0x1D, 0x35, 0x45
_NUMBER, _ARCH, _IP_LOW, _IP_HIGH, _ARGUMENTS = 0, 4, 8, 12, 16
_AUDIT_ARCH_X86_64, _X32_BIT = 0xC000003E, 0x40000000
_LONGEST_BRANCH = 255


class _Instruction(NamedTuple):
    code: int
    constant: int
    if_true: int = 0
    if_false: int = 0
    site: Origin | None = None


_Code = list[_Instruction]
_ALLOW = _Instruction(_RETURN, 0x7FFF0000)
_TRACE = _Instruction(_RETURN, 0x7FF00000)
_ENOSYS = _Instruction(_RETURN, 0x00050000 | errno.ENOSYS)


class Filter(NamedTuple):
    """For each of `patches`, that instruction and the next await the halves of a site's address."""

    program: bytes
    patches: list[tuple[int, Origin]]

    @property
    def length(self) -> int:
        return len(self.program) // 8


def compile_filter(
    phase: Phase, holds: Iterable[Selector], check_origins: bool, vdso_sites: Collection[int]
) -> Filter:
    """The calls that `holds` selects go to the supervisor, even if they are allowed."""
    held: dict[str, list[tuple[Condition, ...]]] = {}
    for syscall, conditions in sorted(set(holds)):
        held.setdefault(syscall, []).append(conditions)

    def leaf(number: int) -> _Code:
        standing, name = standing_of(phase, number), NAMES.get(number, "")
        if () in held.get(name, ()):
            return [_TRACE]
        if standing == Standing.ENOSYS and name in NEWER_FORMS.keys() - ALWAYS_ENOSYS:
            # An errno here would outrank a later program's filter that allows the call.
            return [_TRACE]
        code = [step for conditions in held.get(name, ()) for step in _hold(conditions)]
        if standing != Standing.ALLOWED:
            answer = {Standing.ENOSYS: _ENOSYS, Standing.INVISIBLE: _ALLOW}.get(standing)
            return [*code, answer] if answer else [_TRACE]
        call = phase.calls[name]
        code += [step for rule in call.arguments for step in _check_argument(rule)]
        sites = sites_of(name, call, vdso_sites) if check_origins else None
        return code + ([_ALLOW] if sites is None else _check_origin(sites))

    runs = [(next(numbers), code) for code, numbers in groupby(range(CALLS_PER_PHASE), leaf)]
    code = [
        _Instruction(_LOAD, _ARCH),
        _Instruction(_IF_EQUAL, _AUDIT_ARCH_X86_64, if_false=2),
        _Instruction(_LOAD, _NUMBER),
        _Instruction(_IF_ANY_BIT, _X32_BIT, if_false=1),
        _TRACE,
        *_search([*runs, (CALLS_PER_PHASE, [_ENOSYS])]),
    ]
    return Filter(
        b"".join(struct.pack("<HBBI", i.code, i.if_true, i.if_false, i.constant) for i in code),
        [(at, instruction.site) for at, instruction in enumerate(code) if instruction.site],
    )


def _search(runs: list[tuple[int, _Code]]) -> _Code:
    if len(runs) == 1:
        return runs[0][1]
    middle = len(runs) // 2
    below, above, pivot = _search(runs[:middle]), _search(runs[middle:]), runs[middle][0]
    if len(below) <= _LONGEST_BRANCH:
        return [_Instruction(_IF_AT_LEAST, pivot, if_true=len(below)), *below, *above]
    far = [_Instruction(_IF_AT_LEAST, pivot, if_false=1), _Instruction(_JUMP, len(below))]
    return [*far, *below, *above]


def _load_argument(index: int, mask: int) -> _Code:
    return [_Instruction(_LOAD, _ARGUMENTS + 8 * index), _Instruction(_AND, mask)]


def _hold(conditions: tuple[Condition, ...]) -> _Code:
    code = [_TRACE]
    for index, mask, value in conditions:
        test = _Instruction(_IF_EQUAL, value, if_false=len(code))
        code = [*_load_argument(index, mask), test, *code]
    return code


def _check_argument(rule: ArgumentRule) -> _Code:
    code = _load_argument(rule.index, rule.mask)
    for position, value in enumerate(sorted(rule.values), 1):
        to_end = 2 * (len(rule.values) - position) + 1
        code += [_Instruction(_IF_EQUAL, value, if_false=1), _Instruction(_JUMP, to_end)]
    return [*code, _TRACE]


def _check_origin(sites: list[Origin]) -> _Code:
    code = [_Instruction(_LOAD, _IP_LOW)]
    for position, site in enumerate(sites, 1):
        to_high_half = 3 * (len(sites) - position) + 1
        code += [
            _Instruction(_IF_EQUAL, 0, if_false=2, site=site),
            _Instruction(_LOAD_X, 0),
            _Instruction(_JUMP, to_high_half),
        ]
    high_half = [_Instruction(_LOAD, _IP_HIGH), _Instruction(_IF_EQUAL_X, 0, if_false=1)]
    return [*code, _TRACE, *high_half, _ALLOW, _TRACE]
