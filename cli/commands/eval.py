from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from pathlib import Path

from syslace.eval.experiments import EXPERIMENTS, Settings, run_experiment
from syslace.eval.servers import NAMES


def define(parser: ArgumentParser) -> None:
    parser.formatter_class = RawDescriptionHelpFormatter
    listed = (f"  {name:12}{summary}" for name, summary in EXPERIMENTS.items())
    parser.epilog = "\n".join(["experiments:", *listed])
    option = parser.add_argument
    option("experiment", metavar="EXPERIMENT", choices=[*EXPERIMENTS, "all"], help="or all")
    option(
        "--server",
        metavar="NAME",
        choices=NAMES,
        action="append",
        help="repeatable; the default is all of %(choices)s",
    )
    option("--quick", action="store_true", help="fewer and shorter runs")
    option("-o", "--output", metavar="DIR", default="results", help="default: %(default)s")


def execute(arguments: Namespace) -> int:
    servers = tuple(dict.fromkeys(arguments.server or NAMES))
    settings = Settings(servers, Path(arguments.output), arguments.quick)
    failed = False
    for name in EXPERIMENTS if arguments.experiment == "all" else [arguments.experiment]:
        report = run_experiment(name, settings)
        print(report.as_markdown())
        failed |= bool(report.failures) or not report.rows
    return int(failed)
