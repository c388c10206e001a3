from argparse import ArgumentParser, Namespace

from syslace.cli.profile_options import write_profile
from syslace.pipeline.merge import merge
from syslace.policy.profile_file import load_profile
from syslace.policy.storage import check_writable


def define(parser: ArgumentParser) -> None:
    parser.add_argument("profiles", metavar="PROFILE", nargs="+")
    parser.add_argument("-o", "--output", metavar="PROFILE", help="default: standard output")


def execute(arguments: Namespace) -> int:
    if arguments.output:
        check_writable(arguments.output)
    merged = merge({path: load_profile(path) for path in arguments.profiles})
    write_profile(merged, arguments.output or None)
    return 0
