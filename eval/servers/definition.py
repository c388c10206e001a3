"""Reads a researcher's own server from a TOML file."""

import os
import re
import shlex
import shutil
import signal
import tomllib
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any

from syslace.base.errors import SyslaceError
from syslace.base.text import open_text, with_plain_spaces
from syslace.eval.harness import loads
from syslace.eval.harness.loads import Load, Result
from syslace.eval.harness.packages import package_of
from syslace.eval.harness.server import Server
from syslace.eval.harness.workdir import Workdir, tool_environment
from syslace.eval.results.comparisons import POOLED
from syslace.eval.results.failure import Failure
from syslace.policy.files.document import Damage, choice, field, items, members, require

__all__ = ["load_definition"]

_MAX_LENGTH = 1 << 14
_KEYS = ("name", "command", "files", "ready", "load", "throughput", "latency", "stop")
_STRINGS = r""""(?:[^"\\\n]|\\.)*"|'[^'\n]*'"""
_KNOWN_LOADS = (
    loads.ab(""),
    loads.dnsperf(""),
    loads.memcaslap(0),
    loads.memtier("", 0, loads.memcaslap(0)),
    loads.pgbench("pgbench", ""),
    loads.redis_benchmark(0),
)


def load_definition(path: str, taken: Collection[str]) -> Server:
    """The server at `path`, whose name must not be `taken`. Raises SyslaceError."""
    with open_text(path, "server's file") as stream:
        text = stream.read(_MAX_LENGTH + 1)
    if len(text) > _MAX_LENGTH:
        raise SyslaceError(f"{path} is over the {_MAX_LENGTH >> 10} KiB limit; check the path")
    try:
        table = tomllib.loads(with_plain_spaces(text, _STRINGS))
        return _server(members(table, _KEYS, "key"), Path(path), taken)
    except (ValueError, RecursionError) as error:
        fault = f"it is not valid TOML: {str(error)[:200]}"
    except Damage as damage:
        fault = str(damage)
    remedy = "" if fault.endswith("?") else "; docs/results/evaluation.md has an example"
    raise SyslaceError(f"{path}: {fault}{remedy}")


def _server(table: dict[str, Any], path: Path, taken: Collection[str]) -> Server:
    table = {"name": path.stem, "files": [], "stop": "SIGTERM"} | table
    name, ready = _text(table, "name"), _text(table, "ready")
    require(re.fullmatch(r"\w[\w.+-]{0,40}", name), "the name must be one short word; set 'name'")
    require(name not in (*taken, POOLED), f"the name {name} is taken; set another as 'name'")
    files = [path.parent.absolute() / each for each in items(table, "files", str)]
    for file in files:
        require(os.path.exists(file), f"{str(file)!r} in 'files' does not exist")
    first, *arguments = _words(table, "command")
    program, load = _program(first, path), _load(table, path)
    stop = choice(field(table, "stop", str), signal.Signals.__members__, "signal")

    def set_up(workdir: Workdir) -> list[str]:
        for file in files:
            (shutil.copytree if file.is_dir() else shutil.copy)(file, workdir / file.name)
        return [program, *(each.replace("{folder}", str(workdir.folder)) for each in arguments)]

    def answers(workdir: Workdir) -> bool:
        workdir.tool("sh", "-c", ready)
        return True

    package = package_of(program)
    return Server(
        name=name,
        program=program,
        user=None,
        needs={program: package} if package else {},
        set_up=set_up,
        answers=answers,
        benchmark=shlex.join(load.command(1)),
        scenario=(),
        loads=(load,),
        graceful_stop=signal.Signals[stop],
        may_die_of_stop=True,
    )


def _load(table: dict[str, Any], path: Path) -> Load:
    first, *arguments = _words(table, "load")
    tool = _program(first, path)

    def command(seconds: int) -> list[str]:
        return [tool, *(each.replace("{seconds}", str(seconds)) for each in arguments)]

    threads = re.search(r"(?:^| )(?:-t|--threads)[ =]?(\d+)", " ".join(arguments))
    known = next((load for load in _KNOWN_LOADS if load.name == os.path.basename(tool)), None)
    if known and not table.keys() & {"throughput", "latency"}:
        # memtier's default is 4.
        count = (int(threads[1]) if threads else 4) if known.threads else 0
        return Load(
            tool, package_of(tool), command, known.parse, threads=count, seconds=known.seconds
        )
    require("throughput" in table, f"give 'throughput', a pattern to find in the output of {first}")
    patterns = [_pattern(table, key) if key in table else None for key in ("throughput", "latency")]
    return Load(tool, package_of(tool), command, partial(_parse, patterns))


def _text(table: dict[str, Any], key: str) -> str:
    text = field(table, key, str).strip()
    require(text and "\0" not in text, f"{key!r} is empty, or has a null character")
    return text


def _words(table: dict[str, Any], key: str) -> list[str]:
    if isinstance(table.get(key), list):
        table[key] = shlex.join(items(table, key, str))
    try:
        return shlex.split(_text(table, key))
    except ValueError:
        raise Damage(f"{key!r} has a quotation that is not closed") from None


def _program(name: str, path: Path) -> str:
    wanted = str(path.parent.absolute() / name) if "/" in name else name
    if (found := shutil.which(wanted, path=tool_environment()["PATH"])) is None:
        raise Damage(f"there is no program {name!r}; install it, or give its path")
    return found


def _pattern(table: dict[str, Any], key: str) -> re.Pattern[str]:
    try:
        pattern = re.compile(_text(table, key), re.MULTILINE)
    except (re.error, OverflowError) as error:
        raise Damage(f"{key!r} is not a regular expression ({error})") from None
    require(pattern.groups == 1, f"{key!r} needs one pair of parentheses, around the number")
    return pattern


def _parse(patterns: list[re.Pattern[str] | None], output: str) -> Result:
    def figure(pattern: re.Pattern[str]) -> float:
        try:
            return float(pattern.findall(output)[-1])
        except (IndexError, ValueError):
            raise Failure(f"the load tool printed no number for {pattern.pattern!r}") from None

    return Result(*(pattern and figure(pattern) for pattern in patterns))
