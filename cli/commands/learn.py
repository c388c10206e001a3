import os
from argparse import ArgumentParser, Namespace

from syslace import pipeline
from syslace.cli.profile_options import add_analysis_options, for_analysis, write_profile
from syslace.policy.errors import SyslaceError
from syslace.policy.profile import MODES
from syslace.policy.storage import check_writable
from syslace.tracer.probe import probe_tracer


def define(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- COMMAND..."
    add_analysis_options(parser, "NAME.json, after the command", sorted(MODES))
    parser.add_argument(
        "--workload", metavar="COMMAND", help="shell command to run once the server is waiting"
    )
    parser.add_argument("--tracer", choices=("auto", "strace", "bcc"), default="auto")


def execute(arguments: Namespace) -> int:
    output = arguments.output or f"{os.path.basename(arguments.command[0])}.json"
    if not arguments.output and os.path.exists(output):
        raise SyslaceError(f"{output} exists; name the profile to write with -o")
    check_writable(output, inputs=arguments.command[:1])
    probe_tracer(arguments.tracer)
    for_run = {"workload": arguments.workload, "mode": arguments.mode}
    write_profile(pipeline.learn(arguments.command, **for_run, **for_analysis(arguments)), output)
    return 0
