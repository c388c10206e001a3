"""Chooses each phase's seccomp filter: what it checks, and which calls it holds."""

import ctypes
import re
from functools import cache

from syslace.codegen.cbpf import ALWAYS, MAX_INSTRUCTIONS, Filter, Hold, compile_filter
from syslace.policy.profile import INIT, VDSO, Profile
from syslace.policy.syscalls import DANGEROUS, EXEC, PROT_EXEC
from syslace.runtime.options import EBPF

__all__ = ["Filters", "choose_filters", "vdso_sites"]

# By program and phase. None where the supervisor judges every call.
Filters = dict[tuple[str, str], Filter | None]

_CLONE_UNTRACED, _PR_SET_SECCOMP = 0x00800000, 22
_EXECUTABLE = Hold(2, PROT_EXEC, PROT_EXEC)
# The supervisor must see new code, new images, new filters, and a child that would slip away.
_WATCHED = dict.fromkeys([*EXEC, "seccomp"], ALWAYS) | {
    "mmap": _EXECUTABLE,
    "prctl": Hold(0, 0xFFFFFFFF, _PR_SET_SECCOMP),
    "clone": Hold(0, _CLONE_UNTRACED, _CLONE_UNTRACED),
}
# The eBPF hook cannot stop a call, so these wait for the verdict.
_HELD_FOR_EBPF = (
    _WATCHED
    | dict.fromkeys(DANGEROUS, ALWAYS)
    | {"mprotect": _EXECUTABLE, "pkey_mprotect": _EXECUTABLE}
)


def choose_filters(profile: Profile, backend: str) -> Filters:
    holds = _HELD_FOR_EBPF if backend == EBPF else _WATCHED
    filters: Filters = {}
    for program in profile.programs:
        for name, phase in program.phases.items():
            filters[program.path, name] = None
            # Filters only stack. One for `init` would bind the later phases too, and one that
            # held a trigger's call would hold it for ever.
            if name == INIT or any(isinstance(t.at, str) for t in program.triggers_out_of(name)):
                continue
            # A filter outlives exec, and addresses do not.
            for check_origins in (not phase.can_exec, False):
                compiled = compile_filter(phase, holds, check_origins, vdso_sites())
                if compiled.length <= MAX_INSTRUCTIONS:
                    filters[program.path, name] = compiled
                    break
    return filters


@cache
def vdso_sites() -> tuple[int, ...]:
    """Every place in this kernel's vDSO that can make a call. The command gets the same image."""
    with open("/proc/self/maps", "rb") as maps:
        line = next((line for line in maps if line.rstrip().endswith(VDSO.encode())), None)
    if line is None:
        return ()
    start, end = (int(address, 16) for address in line.split()[0].split(b"-"))
    return tuple(
        match.start() for match in re.finditer(b"\x0f\x05", ctypes.string_at(start, end - start))
    )
