import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace

from syslace.cli import difference_view
from syslace.pipeline.difference import FAILURES, compare
from syslace.pipeline.either_profile import load_either
from syslace.policy.oci import DOCKER_CAPABILITIES, Host
from syslace.policy.oci_file import capability_named, kernel_version

_VIEWS = {"text": difference_view.as_text, "json": difference_view.as_json}


def define(parser: ArgumentParser) -> None:
    option = parser.add_argument
    option("old", metavar="OLD", help="a profile of syslace's, or an OCI profile")
    option("new", metavar="NEW", help="the same")
    option("--format", choices=_VIEWS, default="text", help="default: text")
    option(
        "--fail-on",
        choices=FAILURES,
        default="any",
        help="exit 1 on any difference (the default), on an added call, or on a dangerous one",
    )
    option(
        "--cap-add",
        metavar="NAME",
        type=capability_named,
        action="append",
        default=[],
        help="for a Docker profile: a capability that the container has beyond Docker's defaults",
    )
    option(
        "--kernel",
        metavar="X.Y",
        type=_version,
        default=os.uname().release,
        help="for a Docker profile: the host's kernel; default: this machine's",
    )


def execute(arguments: Namespace) -> int:
    host = Host(DOCKER_CAPABILITIES.union(arguments.cap_add), arguments.kernel)
    changes = compare(load_either(arguments.old, host), load_either(arguments.new, host))
    print(_VIEWS[arguments.format](changes), end="")
    return int(any(map(FAILURES[arguments.fail_on], changes)))


def _version(text: str) -> tuple[int, int]:
    if (version := kernel_version(text)) is None:
        raise ArgumentTypeError(f"{text!r} is not a version such as 6.1")
    return version
