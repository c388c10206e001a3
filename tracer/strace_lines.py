"""Parses the lines that strace writes under the options in OPTIONS."""

import os
import re
from typing import NamedTuple

__all__ = [
    "OPTIONS",
    "Call",
    "Exit",
    "Line",
    "Return",
    "Signal",
    "Superseded",
    "parse_line",
    "unquote",
]

# Arguments are printed as bare numbers, except for the calls whose paths or flags matter.
_DECODED = "chdir,clone3,execve,execveat,fchdir,mmap"
OPTIONS = ("-f", "-q", "-i", "-y", "-ttt", "-X", "raw", "-e", f"raw=!{_DECODED}")

_PREFIX = re.compile(r"(\d{1,10}) +(\d{1,12}\.\d{1,9}) \[([0-9a-f]{1,16}|\?+)\] (.*)", re.ASCII)
_CALL = re.compile(r"(\w+)\((.*)", re.ASCII)
_RESUMED = re.compile(r"<\.\.\. \w+ resumed>(.*)", re.ASCII)
_RESULT = re.compile(r"\) += (\?|-?\d{1,20}|0x[0-9a-f]{1,16})(?: [^=]*)?$", re.ASCII)
_UNFINISHED = re.compile(r" <(?:unfinished|detached|pid changed to \d+) \.\.\.>$", re.ASCII)
_SUPERSEDED = re.compile(r"\+\+\+ superseded by execve in pid (\d{1,10}) ", re.ASCII)
_ESCAPE = re.compile(rb"\\([0-3]?[0-7]{1,2}|x[0-9a-f]{2}|.)", re.DOTALL)
_LETTERS = {b"n": b"\n", b"t": b"\t", b"r": b"\r", b"v": b"\v", b"f": b"\f"}


class Return(NamedTuple):
    """`value` is None if the call was interrupted or never came back."""

    value: int | None


class Call(NamedTuple):
    """`ip` is just past the instruction. `result` is None while the call is under way."""

    name: str
    ip: int | None
    arguments: str
    result: Return | None


class Signal(NamedTuple):
    name: str


class Superseded(NamedTuple):
    by_tid: int


class Exit(NamedTuple):
    pass


class Line(NamedTuple):
    tid: int
    time: float
    event: Call | Return | Signal | Superseded | Exit


def parse_line(text: str) -> Line | None:
    """None for a line that says nothing of use."""
    prefix = _PREFIX.match(text)
    if prefix is None:
        return None
    tid, time, address, body = prefix.groups()
    event = _parse_body(body, None if address[0] == "?" else int(address, 16))
    return None if event is None else Line(int(tid), float(time), event)


def _parse_body(body: str, ip: int | None) -> Call | Return | Signal | Superseded | Exit | None:
    if call := _CALL.match(body):
        name, rest = call.groups()
        ending = _UNFINISHED.search(rest) or _RESULT.search(rest)
        finished = ending is not None and ending.re is _RESULT
        arguments = rest[: ending.start()] if ending else rest
        return Call(name, ip, arguments, _parse_result(rest) if finished else None)
    if resumed := _RESUMED.match(body):
        return _parse_result(resumed[1])
    if superseded := _SUPERSEDED.match(body):
        return Superseded(int(superseded[1]))
    if body.startswith("+++ "):
        return Exit()
    return Signal(body.split()[1]) if body.startswith("--- SIG") else None


def _parse_result(text: str) -> Return:
    result = _RESULT.search(text)
    if result is None or result[1] == "?":
        return Return(None)
    return Return(int(result[1], 16 if result[1].startswith("0x") else 10))


def unquote(text: str) -> str:
    """Undo the escapes of a string or path."""

    def byte(escape: re.Match[bytes]) -> bytes:
        code = escape[1]
        if code[:1] in b"01234567":
            return bytes([int(code, 8)])
        return bytes([int(code[1:], 16)]) if len(code) == 3 else _LETTERS.get(code, code)

    return os.fsdecode(_ESCAPE.sub(byte, os.fsencode(text)))
