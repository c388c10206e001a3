"""What the commands that make a profile have in common."""

import logging
from argparse import ArgumentParser, Namespace
from typing import Any

from syslace.cli import views
from syslace.policy.profile import Profile
from syslace.policy.profile_file import dump_profile, save_profile

__all__ = ["add_analysis_options", "for_analysis", "write_profile"]

_LOG = logging.getLogger("syslace")


def add_analysis_options(parser: ArgumentParser, default_output: str, modes: list[str]) -> None:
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


def for_analysis(arguments: Namespace) -> dict[str, Any]:
    return {
        "libraries": arguments.library,
        "execs": arguments.exec,
        "serving_at": arguments.serving_at,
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
