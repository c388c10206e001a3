import logging
import sys
from argparse import ArgumentParser, Namespace

from syslace.cli.report_page import as_html
from syslace.policy.profile_file import load_profile
from syslace.policy.storage import check_writable, write_atomically

_LOG = logging.getLogger("syslace")


def define(parser: ArgumentParser) -> None:
    parser.add_argument("profile", metavar="PROFILE")
    parser.add_argument("-o", "--output", metavar="FILE", help="default: standard output")


def execute(arguments: Namespace) -> int:
    if arguments.output:
        check_writable(arguments.output, inputs=[arguments.profile])
    page = as_html(load_profile(arguments.profile)).encode()
    if arguments.output:
        write_atomically(arguments.output, page)
        _LOG.info(f"wrote {arguments.output}")
    else:
        sys.stdout.buffer.write(page)
    return 0
