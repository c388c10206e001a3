from argparse import ArgumentParser, Namespace

from syslace.cli import difference_view
from syslace.pipeline.difference import FAILURES, compare
from syslace.policy.profile_file import load_profile

_VIEWS = {"text": difference_view.as_text, "json": difference_view.as_json}


def define(parser: ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD")
    parser.add_argument("new", metavar="NEW")
    parser.add_argument("--format", choices=_VIEWS, default="text")
    parser.add_argument(
        "--fail-on",
        choices=FAILURES,
        default="any",
        help="exit 1 on any difference (the default), on an added call, or on a dangerous one",
    )


def execute(arguments: Namespace) -> int:
    changes = compare(load_profile(arguments.old), load_profile(arguments.new))
    print(_VIEWS[arguments.format](changes), end="")
    return int(any(map(FAILURES[arguments.fail_on], changes)))
