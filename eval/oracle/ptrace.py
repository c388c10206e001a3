"""The few ptrace requests that the recorder needs, on x86-64."""

import ctypes
import os
import struct
from collections.abc import Sequence
from typing import NamedTuple

__all__ = [
    "EVENT_EXEC",
    "EVENT_STOP",
    "EVENT_VFORK",
    "SPAWN_EVENTS",
    "SYSCALL_STOP",
    "TRAP_BREAKPOINT",
    "TRAP_INT3",
    "CallStop",
    "call_stop",
    "event_tid",
    "instruction_pointer",
    "listen",
    "resume",
    "seize",
    "set_breakpoints",
    "set_instruction_pointer",
    "signal_code",
]

EVENT_VFORK, EVENT_EXEC, EVENT_STOP = 2, 4, 128
SPAWN_EVENTS = (1, EVENT_VFORK, 3)
SYSCALL_STOP = 0x85
# The si_code of a SIGTRAP from a debug register, and from the instruction.
TRAP_BREAKPOINT, TRAP_INT3 = 4, 0x80

_PEEKUSER, _POKEUSER, _SYSCALL = 3, 6, 24
_GETEVENTMSG, _GETSIGINFO, _SEIZE, _LISTEN = 0x4201, 0x4202, 0x4206, 0x4208
_GET_SYSCALL_INFO = 0x420E
# TRACESYSGOOD, the three ways to spawn, TRACEEXEC and EXITKILL.
_OPTIONS = 0x1F | 1 << 20
# Offsets in `struct user`.
_RIP, _DEBUG_REGISTERS, _DEBUG_CONTROL = 16 * 8, 848, 848 + 7 * 8

_PTRACE = ctypes.CDLL(None, use_errno=True).ptrace
_PTRACE.argtypes = (ctypes.c_int, ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
_PTRACE.restype = ctypes.c_long
_ANSWER = ctypes.create_string_buffer(128)


class CallStop(NamedTuple):
    """A syscall stop. `value` is the call's number at its entry, and its result at its exit."""

    is_entry: bool
    value: int
    arguments: Sequence[int]


def _request(request: int, tid: int, address: int = 0, data: object = 0) -> int:
    result: int = _PTRACE(request, tid, address, data)
    if result == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def seize(pid: int) -> None:
    _request(_SEIZE, pid, 0, _OPTIONS)


def resume(tid: int, signal: int) -> None:
    _request(_SYSCALL, tid, 0, signal)


def listen(tid: int) -> None:
    _request(_LISTEN, tid)


def event_tid(tid: int) -> int:
    _request(_GETEVENTMSG, tid, 0, _ANSWER)
    return int(struct.unpack_from("<Q", _ANSWER)[0])


def signal_code(tid: int) -> int:
    _request(_GETSIGINFO, tid, 0, _ANSWER)
    return int(struct.unpack_from("<8xi", _ANSWER)[0])


def call_stop(tid: int) -> CallStop:
    _request(_GET_SYSCALL_INFO, tid, len(_ANSWER), _ANSWER)
    operation, value, *arguments = struct.unpack_from("<B23xq6Q", _ANSWER)
    return CallStop(operation == 1, value, arguments)


def instruction_pointer(tid: int) -> int:
    return _request(_PEEKUSER, tid, _RIP)


def set_instruction_pointer(tid: int, address: int) -> None:
    _request(_POKEUSER, tid, _RIP, address)


def set_breakpoints(tid: int, addresses: Sequence[int]) -> None:
    for index, address in enumerate(addresses):
        _request(_POKEUSER, tid, _DEBUG_REGISTERS + 8 * index, address)
    _request(_POKEUSER, tid, _DEBUG_CONTROL, sum(1 << 2 * at for at in range(len(addresses))))
