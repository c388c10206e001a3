"""Builds a program from a few lines in the current folder, and runs it under a profile."""

import os

from support import SYSLACE, execute, read_log, succeed
from syslace.pipeline import save_profile

HEADERS = "".join(
    f"#include <{name}.h>\n" for name in ("dlfcn", "grp", "pwd", "signal", "stdio", "unistd")
)
SHARED = ("-shared", "-fPIC")


def build(name, source, *flags, compiler="cc"):
    language = "-xc++" if compiler.endswith("++") else "-xc"
    words = [compiler, "-O2", "-D_GNU_SOURCE", language, "-", "-xnone", "-o", name, *flags]
    succeed(*words, input=HEADERS + source)
    return os.path.abspath(name)


def last_phase(profile):
    return list(profile.programs[0].phases.values())[-1].calls.keys()


def run_clean(profile, *command, prefix=()):
    """Return what the last phase allows, once the program has run with no violation."""
    save_profile(profile, "p.json")
    result = execute(*prefix, SYSLACE, "run", "p.json", "--log", "log", "--", *command)
    assert (result.returncode, read_log("log")) == (0, []), result.stderr
    return last_phase(profile)
