from argparse import ArgumentParser, Namespace

from syslace.pipeline.staleness import fit_to_machine
from syslace.pipeline.user_rules import apply_rules, check_phases
from syslace.policy.profile_file import load_profile
from syslace.policy.rules import join_rules
from syslace.policy.rules_file import load_rules
from syslace.runtime import launch
from syslace.runtime.options import BACKENDS, RULE_KINDS, Options


def define(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s PROFILE [options] -- COMMAND..."
    option = parser.add_argument
    option("profile", metavar="PROFILE")
    option("--backend", choices=("auto", *BACKENDS), default="auto")
    option("--rules", metavar="FILE", help="a TOML file of rules, beside those in the profile")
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
    option("--stats", metavar="FILE", help="write the run's counters there as JSON when it ends")
    option(
        "--no-argument-cache",
        action="store_true",
        help="switch off the eBPF filter's cache of arguments, to measure it",
    )


def execute(arguments: Namespace) -> int:
    options = Options(
        backend=launch.choose_backend(arguments.backend, arguments.require),
        audit=arguments.audit,
        strict_init=arguments.strict_init,
        answer_errno=arguments.on_violation == "errno",
        log=arguments.log,
        statistics=arguments.stats,
        required=frozenset(arguments.require),
        caches_arguments=not arguments.no_argument_cache,
        profile_path=arguments.profile,
    )
    rules = () if arguments.rules is None else load_rules(arguments.rules)
    stored = load_profile(arguments.profile)
    # Before a refresh, which is slow and may lose the phase that a rule names.
    supervisor = launch.find_supervisor(options.backend)
    check_phases(stored, rules)
    profile = fit_to_machine(stored, may_refresh=arguments.on_stale == "refresh")
    profile = apply_rules(profile, join_rules(stored.rules, rules), inherited=True)
    launch.check_covers(profile, arguments.command)
    launch.run(supervisor, profile, arguments.command, options)
