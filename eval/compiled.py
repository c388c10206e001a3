"""Builds the small C programs that experiments run, and their profiles."""

import os
import shlex
import subprocess
from pathlib import Path

from syslace.eval.product import SYSLACE
from syslace.policy.errors import SyslaceError

__all__ = ["build_program", "compile_program"]

_SOURCES = Path(__file__).with_name("programs")
_FLAGS = ("-O2", "-Wall", "-Wextra", "-D_GNU_SOURCE", "-pthread")


def compile_program(name: str, folder: Path) -> Path:
    compiler = shlex.split(os.environ.get("CC") or "cc")
    _run([*compiler, *_FLAGS, str(_SOURCES / f"{name}.c"), "-o", str(folder / name)], name)
    return folder / name


def build_program(name: str, folder: Path, *options: str) -> tuple[Path, Path]:
    """The binary, and the profile that `generate` makes for it with `options`."""
    binary, profile = compile_program(name, folder), folder / f"{name}.json"
    _run([*SYSLACE, "generate", str(binary), "-o", str(profile), *options], name)
    return binary, profile


def _run(command: list[str], name: str) -> None:
    try:
        subprocess.run(command, capture_output=True, errors="replace", check=True)
    except FileNotFoundError:
        raise SyslaceError(f"{command[0]} is missing; run: apt-get install gcc") from None
    except subprocess.CalledProcessError as error:
        cause = error.stderr.strip().rpartition("\n")[2]
        raise SyslaceError(f"cannot build {name}: {cause}; check gcc and libc6-dev") from None
