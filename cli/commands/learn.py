from argparse import ArgumentParser, Namespace

from syslace import pipeline
from syslace.cli import profile_options


def define(parser: ArgumentParser) -> None:
    profile_options.add_tracing_options(parser)
    profile_options.add_analysis_options(parser, "NAME.json, after the command")


def execute(arguments: Namespace) -> int:
    output = profile_options.output_of_run(arguments, ".json")
    profile = pipeline.learn(
        arguments.command,
        workload=arguments.workload,
        tracer=arguments.tracer,
        mode=arguments.mode or "hybrid",
        **profile_options.for_analysis(arguments),
    )
    profile_options.write_profile(profile, output)
    return 0
