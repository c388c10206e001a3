from argparse import ArgumentParser, Namespace

from syslace import pipeline
from syslace.cli.profile_options import (
    add_analysis_options,
    for_analysis,
    input_files,
    write_profile,
)
from syslace.policy.storage import check_writable


def define(parser: ArgumentParser) -> None:
    parser.add_argument("binary", metavar="BINARY")
    add_analysis_options(parser, "standard output")
    parser.add_argument("--root", metavar="DIR", help="an unpacked image that holds BINARY")


def execute(arguments: Namespace) -> int:
    if arguments.output:
        check_writable(arguments.output, inputs=[arguments.binary, *input_files(arguments)])
    profile = pipeline.generate(
        arguments.binary, root=arguments.root, mode=arguments.mode, **for_analysis(arguments)
    )
    write_profile(profile, arguments.output or None)
    return 0
