"""Where a command's result goes: the file that -o names, or standard output."""

import logging
import os
from argparse import Namespace

from syslace.cli import views
from syslace.policy.commands import find_program
from syslace.policy.errors import SyslaceError
from syslace.policy.profile import Profile
from syslace.policy.profile_file import dump_profile
from syslace.policy.storage import check_writable, write_atomically

__all__ = ["check_output", "name_output", "write_output", "write_profile"]

_LOG = logging.getLogger("syslace")


def name_output(arguments: Namespace, suffix: str) -> None:
    """With no -o, the file is named after the command, and replaces nothing."""
    if not arguments.output:
        arguments.output = os.path.basename(arguments.command[0]) + suffix
        if os.path.exists(arguments.output):
            raise SyslaceError(f"{arguments.output} exists; name the file to write with -o")


def check_output(arguments: Namespace, *inputs: str) -> None:
    """Before the work, refuse a file that cannot be written or that the command reads."""
    given = vars(arguments)
    programs = [given.get("binary"), *arguments.command[:1], *given.get("exec", ())]
    files = [*inputs, given.get("rules"), *given.get("trace", ()), *given.get("library", ())]
    if arguments.output:
        files += map(find_program, filter(None, programs))
        check_writable(arguments.output, filter(None, files))


def write_output(arguments: Namespace, content: bytes) -> None:
    if arguments.output:
        write_atomically(arguments.output, content)
    else:
        # sys.stdout may be None, or unbuffered and so content with a short write.
        with open(1, "wb", closefd=False) as stream:
            stream.write(content)


def write_profile(arguments: Namespace, profile: Profile) -> None:
    write_output(arguments, dump_profile(profile).encode())
    if arguments.output:
        _LOG.info(f"wrote {arguments.output}: {views.summary(profile)}")
