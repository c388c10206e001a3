from argparse import ArgumentParser, Namespace

from syslace.pipeline.staleness import fit_to_machine
from syslace.policy.profile_file import load_profile
from syslace.runtime import launch
from syslace.runtime.options import BACKENDS, RULE_KINDS, Options


def define(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s PROFILE [options] -- COMMAND..."
    option = parser.add_argument
    option("profile", metavar="PROFILE")
    option("--backend", choices=("auto", *BACKENDS), default="auto")
    option("--audit", action="store_true", help="report violations and let them through")
    option("--on-violation", choices=("kill", "errno"), default="kill")
    option(
        "--require",
        metavar="KIND",
        choices=RULE_KINDS,
        action="append",
        default=[],
        help="do not start unless this kind of rule is enforced: %(choices)s",
    )
    option("--strict-init", action="store_true", help="deny start-up calls that were not traced")
    option("--on-stale", choices=("refresh", "stop"), default="refresh")
    option("--log", metavar="FILE", help="append one JSON line for each violation")


def execute(arguments: Namespace) -> int:
    options = Options(
        backend=launch.choose_backend(arguments.backend, arguments.require),
        audit=arguments.audit,
        strict_init=arguments.strict_init,
        answer_errno=arguments.on_violation == "errno",
        log=arguments.log,
    )
    profile = load_profile(arguments.profile)
    launch.find_supervisor(options.backend)
    profile = fit_to_machine(profile, may_refresh=arguments.on_stale == "refresh")
    launch.check_covers(profile, arguments.command)
    launch.run(profile, arguments.command, options, arguments.require)
