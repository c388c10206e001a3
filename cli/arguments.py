"""The command line's grammar."""

import argparse
from collections.abc import Sequence
from typing import NoReturn

from syslace.policy.profile import MODES, PHASES
from syslace.runtime.options import BACKENDS, RULE_KINDS

__all__ = ["UsageError", "parse_arguments"]

_TAKES_COMMAND = ("learn", "run")


class UsageError(Exception):
    pass


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see '{self.prog} --help'")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:
        # Slow to import, and `run` should start fast.
        from importlib.metadata import version

        print(f"syslace {version('syslace')}")
        parser.exit()


def parse_arguments(words: Sequence[str]) -> argparse.Namespace:
    own, command = list(words), []
    takes_command = bool(own) and own[0] in _TAKES_COMMAND
    if takes_command and "--" in own:
        own, command = own[: own.index("--")], own[own.index("--") + 1 :]
    parser = _build_parser()
    arguments, extra = parser.parse_known_args(own)
    if takes_command and not command:
        raise UsageError(f"name the command after '--'; see 'syslace {own[0]} --help'")
    if extra:
        raise UsageError(f"unknown arguments: {' '.join(extra)}; see 'syslace {own[0]} --help'")
    arguments.command = command
    return arguments


def _build_parser() -> _Parser:
    parser = _Parser(prog="syslace", description="Derive and enforce a system-call policy.")
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version")
    commands = parser.add_subparsers(dest="action", required=True, metavar="COMMAND")

    def add(name: str, summary: str, usage: str | None = None) -> _Parser:
        return commands.add_parser(
            name, help=summary, description=summary, usage=usage, allow_abbrev=False
        )

    generate = add("generate", "make a profile from a binary, without running it")
    generate.add_argument("binary", metavar="BINARY")
    _add_analysis_options(generate, "standard output", ["static"])
    generate.add_argument("--root", metavar="DIR", help="an unpacked image that holds BINARY")

    learn = add(
        "learn", "make a profile with phases from a run", "%(prog)s [options] -- COMMAND..."
    )
    _add_analysis_options(learn, "NAME.json, after the command", sorted(MODES))
    learn.add_argument(
        "--workload", metavar="COMMAND", help="shell command to run once the server is waiting"
    )
    learn.add_argument("--tracer", choices=("auto", "strace", "bcc"), default="auto")

    _add_run_options(
        add("run", "run a command under a profile", "%(prog)s PROFILE [options] -- COMMAND...")
    )

    show = add("show", "print what a profile allows")
    show.add_argument("profile", metavar="PROFILE")
    show.add_argument("--phase", choices=PHASES)
    show.add_argument("--format", choices=("text", "names", "json"), default="text")

    explain = add("explain", "say why a profile allows a call, or how to allow it")
    explain.add_argument("profile", metavar="PROFILE")
    explain.add_argument("syscall", metavar="SYSCALL")
    explain.add_argument("--phase", choices=PHASES)

    add("doctor", "say which back ends and tracers work on this machine")
    return parser


def _add_analysis_options(parser: _Parser, default_output: str, modes: list[str]) -> None:
    option = parser.add_argument
    option("-o", "--output", metavar="PROFILE", help=f"default: {default_output}")
    option("--library", metavar="PATH", action="append", default=[], help="a plug-in that it loads")
    option("--exec", metavar="PATH", action="append", default=[], help="a program that it starts")
    option(
        "--serving-at",
        metavar="TRIGGER",
        help="where start-up ends: syscall:NAME, function:NAME or address:FILE+OFFSET",
    )
    option("--mode", choices=modes, default=modes[0], help="default: %(default)s")
    option("--deep", action="store_true", help="give unknown call numbers to angr")
    option("--no-cache", action="store_true", help="neither read nor write the analysis cache")


def _add_run_options(parser: _Parser) -> None:
    option = parser.add_argument
    option("profile", metavar="PROFILE")
    option("--backend", choices=("auto", *BACKENDS), default="auto")
    option("--audit", action="store_true", help="report violations and let them through")
    option("--on-violation", choices=("kill", "errno"), default="kill")
    option(
        "--require",
        metavar="KIND",
        choices=RULE_KINDS,
        action="append",
        default=[],
        help="do not start unless this kind of rule is enforced: %(choices)s",
    )
    option("--strict-init", action="store_true", help="deny start-up calls that were not traced")
    option("--on-stale", choices=("refresh", "stop"), default="refresh")
    option("--log", metavar="FILE", help="append one JSON line for each violation")
