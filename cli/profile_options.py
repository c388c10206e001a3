"""What the commands that make a profile or a trace have in common."""

import logging
import os
from argparse import ArgumentParser, Namespace
from typing import Any

from syslace.cli import views
from syslace.policy.errors import SyslaceError
from syslace.policy.profile import MODES, Profile
from syslace.policy.profile_file import dump_profile, save_profile
from syslace.policy.storage import check_writable
from syslace.tracer import TRACERS

__all__ = [
    "add_analysis_options",
    "add_trace_option",
    "add_tracing_options",
    "for_analysis",
    "input_files",
    "output_of_run",
    "write_profile",
]

_LOG = logging.getLogger("syslace")


def add_analysis_options(parser: ArgumentParser, default_output: str) -> None:
    option = parser.add_argument
    option("-o", "--output", metavar="PROFILE", help=f"default: {default_output}")
    option("--library", metavar="PATH", action="append", default=[], help="a plug-in that it loads")
    option("--exec", metavar="PATH", action="append", default=[], help="a program that it starts")
    option(
        "--serving-at",
        metavar="TRIGGER",
        help="where start-up ends: "
        "syscall:NAME, function:NAME, address:FILE+OFFSET, notify or marker",
    )
    add_trace_option(parser)
    option("--mode", choices=MODES, help="default: hybrid with a trace, and else static")
    option("--rules", metavar="FILE", help="limit, deny, allow and serialize rules, in TOML")
    option("--trace-arguments", action="store_true", help="allow only the flags that were traced")
    option("--deep", action="store_true", help="give unknown call numbers to angr")
    option("--no-cache", action="store_true", help="neither read nor write the analysis cache")


def add_trace_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--trace",
        metavar="FILE",
        action="append",
        default=[],
        help="a saved trace, an strace log, or the --log of a run",
    )


def add_tracing_options(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- COMMAND..."
    parser.add_argument(
        "--workload", metavar="COMMAND", help="shell command to run once the server is waiting"
    )
    parser.add_argument("--tracer", choices=("auto", *TRACERS), default="auto")


def output_of_run(arguments: Namespace, suffix: str) -> str:
    """The file to write, which by default is named after the command and replaces nothing."""
    output: str = arguments.output or f"{os.path.basename(arguments.command[0])}{suffix}"
    if not arguments.output and os.path.exists(output):
        raise SyslaceError(f"{output} exists; name the file to write with -o")
    check_writable(output, inputs=[*arguments.command[:1], *input_files(arguments)])
    return output


def input_files(arguments: Namespace) -> list[str]:
    return list(filter(None, [*vars(arguments).get("trace", ()), vars(arguments).get("rules")]))


def for_analysis(arguments: Namespace) -> dict[str, Any]:
    return {
        "libraries": arguments.library,
        "execs": arguments.exec,
        "serving_at": arguments.serving_at,
        "traces": arguments.trace,
        "rules": arguments.rules,
        "trace_arguments": arguments.trace_arguments,
        "deep": arguments.deep,
        "cache": not arguments.no_cache,
    }


def write_profile(profile: Profile, path: str | None) -> None:
    """To standard output if there is no `path`."""
    if path is None:
        print(dump_profile(profile), end="")
    else:
        save_profile(profile, path)
        _LOG.info(f"wrote {path}: {views.summary(profile)}")
