"""`syslace eval`: run the experiments that measure syslace."""

import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from syslace.base.errors import unknown_name
from syslace.cli.shared.tracing import parse_seconds
from syslace.cli.shared.usage import UsageError
from syslace.eval.experiments.settings import Settings
from syslace.eval.harness.guest import FLAVOURS
from syslace.eval.harness.ways import RUN, WAYS
from syslace.eval.paper.servers import MECHANISMS
from syslace.eval.registry import EXPERIMENTS, OF_THE_PAPER
from syslace.eval.results.report import Report
from syslace.eval.servers.catalog import SERVERS
from syslace.eval.suites import ALL, CLAIMS, EVERYTHING, evaluate

_MAX_ROUNDS, _MAX_SECONDS = 1000, 3600


def define(parser: ArgumentParser) -> None:
    summaries = {name: experiment.summary for name, experiment in OF_THE_PAPER.items()}
    summaries[CLAIMS] = "a verdict on each claim of the paper, from the results in DIR"
    summaries[ALL] = "all of the above"
    summaries |= {name: experiment.summary for name, experiment in EXPERIMENTS.items()}
    summaries[EVERYTHING] = "every experiment, as 'make reproduce' runs them"
    listed = (f"  {name:12}{summary}" for name, summary in summaries.items())
    parser.description = "\n".join([f"{parser.description}\n", "experiments:", *listed])
    option = parser.add_argument
    option("experiment", metavar="EXPERIMENT", choices=summaries)
    option(
        "--server",
        metavar="NAME",
        type=_server,
        action="append",
        help=f"{', '.join(SERVERS)}, or your own in FILE.toml; repeatable",
    )
    option("--profile", metavar="FILE", type=Path, help="for servers: measure under this profile")
    option(
        "--compiler",
        metavar="FILE",
        type=os.path.abspath,
        action="append",
        help="for oracle: also build with this gcc, against its own glibc; repeatable",
    )
    option(
        "--way",
        choices=WAYS,
        action="append",
        help="for scenarios: start the servers that way; repeatable; the default is run",
    )
    option(
        "--mechanism",
        choices=MECHANISMS,
        type=lambda text: next((m for m in MECHANISMS if m.endswith(f" {text}")), text),
        action="append",
        metavar="NAME",
        help="for servers: only cBPF, notifier, hybrid, seccomp or ebpf; repeatable",
    )
    option("--rounds", metavar="N", type=_rounds, help="how often to repeat each measurement")
    option(
        "--duration",
        metavar="TIME",
        type=_whole_seconds,
        help="how long each mechanism is loaded in a round; default: 1s, and 3s under memtier",
    )
    option("--quick", action="store_true", help="fewer and shorter runs")
    option(
        "--guest",
        choices=FLAVOURS,
        help="the kernel for the rows that need QEMU; the default is lean, or none with --quick",
    )
    option("--rebuild", action="store_true", help="only make tables and plots from DIR's results")
    option("-o", "--output", metavar="DIR", default="results", help="default: %(default)s")


def execute(arguments: Namespace) -> int:
    servers = tuple(dict.fromkeys(arguments.server or ()))
    if arguments.profile and (arguments.experiment != "servers" or len(servers) != 1):
        raise UsageError("--profile needs 'eval servers --server NAME', with the profile's server")
    if arguments.compiler and arguments.experiment != "oracle":
        raise UsageError("--compiler needs 'eval oracle'; drop it")
    if arguments.way and arguments.experiment != "scenarios":
        raise UsageError("--way needs 'eval scenarios'; drop it")
    if arguments.mechanism and arguments.experiment not in ("servers", ALL, EVERYTHING):
        raise UsageError("--mechanism needs 'eval servers'; drop it")
    ways = tuple(dict.fromkeys(arguments.way or [RUN]))
    guest = arguments.guest or (None if arguments.quick else FLAVOURS[0])
    output, compilers = Path(arguments.output), tuple(arguments.compiler or ())
    settings = Settings(
        *(servers, output, arguments.quick, arguments.profile, guest, compilers, ways),
        mechanisms=tuple(dict.fromkeys(arguments.mechanism or ())),
        asked_rounds=arguments.rounds,
        asked_seconds=arguments.duration,
    )
    return int(not evaluate(arguments.experiment, settings, arguments.rebuild, _print))


def _server(text: str) -> str:
    if text not in SERVERS and not text.lower().endswith(".toml"):
        raise ArgumentTypeError(unknown_name(text, [*SERVERS, "FILE.toml"], "server"))
    return text


def _rounds(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) <= _MAX_ROUNDS):
        raise ArgumentTypeError(f"{text!r} is no number from 1 to {_MAX_ROUNDS}")
    return int(text)


def _whole_seconds(text: str) -> int:
    seconds = parse_seconds(text)
    if seconds != int(seconds) or not 1 <= seconds <= _MAX_SECONDS:
        raise ArgumentTypeError(f"the load tools take whole seconds; give 1s to {_MAX_SECONDS}s")
    return int(seconds)


def _print(report: Report) -> None:
    print(report.as_markdown(), flush=True)
