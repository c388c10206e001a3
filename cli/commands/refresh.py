import logging
from argparse import ArgumentParser, Namespace

from syslace.analyzer.root import Root
from syslace.cli import difference_view
from syslace.cli.profile_options import add_trace_option, input_files, write_profile
from syslace.pipeline.difference import compare
from syslace.pipeline.refresh import refresh
from syslace.policy.profile_file import load_profile
from syslace.policy.storage import check_writable

_LOG = logging.getLogger("syslace")


def define(parser: ArgumentParser) -> None:
    option = parser.add_argument
    option("profile", metavar="PROFILE")
    option("-o", "--output", metavar="PROFILE", help="default: replace PROFILE")
    add_trace_option(parser)
    option("--root", metavar="DIR", help="the unpacked image, if not the one that it was made from")
    option("--no-cache", action="store_true", help="neither read nor write the analysis cache")


def execute(arguments: Namespace) -> int:
    old, output = load_profile(arguments.profile), arguments.output or arguments.profile
    check_writable(output, inputs=[*old.files, *input_files(arguments)])
    root = Root(arguments.root or old.recipe.root)
    new = refresh(old, root, arguments.trace, cache=not arguments.no_cache)
    write_profile(new, output)
    if not (changes := compare(old, new)):
        _LOG.info("it allows the same as before")
    print(difference_view.as_text(changes), end="")
    return 0
