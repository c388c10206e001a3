from argparse import ArgumentParser, Namespace

from syslace import pipeline
from syslace.cli.output import check_output, sparing_files_read, write_profile
from syslace.cli.shared_options import add_analysis_options, for_analysis


def define(parser: ArgumentParser) -> None:
    parser.add_argument("binary", metavar="BINARY", help="a path, or a name on PATH")
    add_analysis_options(parser, "standard output")
    parser.add_argument("--root", metavar="DIR", help="an unpacked image that holds BINARY")


def execute(arguments: Namespace) -> int:
    check_output(arguments)
    with sparing_files_read(arguments):
        profile = pipeline.generate(
            arguments.binary, root=arguments.root, mode=arguments.mode, **for_analysis(arguments)
        )
    write_profile(arguments, profile)
    return 0
