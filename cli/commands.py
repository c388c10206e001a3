"""Each command, as a call into the layers below and the printing of its result."""

import logging
import os
from argparse import Namespace
from collections.abc import Callable
from typing import Any

from syslace import pipeline
from syslace.cli import views
from syslace.pipeline.staleness import fit_to_machine
from syslace.policy.errors import SyslaceError, printable
from syslace.policy.profile import Profile
from syslace.policy.profile_file import dump_profile
from syslace.policy.storage import check_writable
from syslace.runtime import launch
from syslace.runtime.options import BACKENDS, Options
from syslace.tracer.probe import TRACERS, probe_tracer

__all__ = ["ACTIONS"]

_LOG = logging.getLogger("syslace")


def _for_analysis(arguments: Namespace) -> dict[str, Any]:
    return {
        "libraries": arguments.library,
        "execs": arguments.exec,
        "serving_at": arguments.serving_at,
        "deep": arguments.deep,
        "cache": not arguments.no_cache,
    }


def _generate(arguments: Namespace) -> int:
    if arguments.output:
        check_writable(arguments.output, inputs=[arguments.binary])
    profile = pipeline.generate(arguments.binary, root=arguments.root, **_for_analysis(arguments))
    if arguments.output:
        _save(profile, arguments.output)
    else:
        print(dump_profile(profile), end="")
    return 0


def _learn(arguments: Namespace) -> int:
    output = arguments.output or f"{os.path.basename(arguments.command[0])}.json"
    if not arguments.output and os.path.exists(output):
        raise SyslaceError(f"{output} exists; name the profile to write with -o")
    check_writable(output, inputs=arguments.command[:1])
    probe_tracer(arguments.tracer)
    for_run = {"workload": arguments.workload, "mode": arguments.mode}
    profile = pipeline.learn(arguments.command, **for_run, **_for_analysis(arguments))
    _save(profile, output)
    return 0


def _save(profile: Profile, path: str) -> None:
    pipeline.save_profile(profile, path)
    _LOG.info(f"wrote {path}: {views.summary(profile)}")


def _run(arguments: Namespace) -> int:
    options = Options(
        backend=launch.choose_backend(arguments.backend, arguments.require),
        audit=arguments.audit,
        strict_init=arguments.strict_init,
        answer_errno=arguments.on_violation == "errno",
        log=arguments.log,
    )
    profile = pipeline.load_profile(arguments.profile)
    launch.find_supervisor(options.backend)
    profile = fit_to_machine(profile, may_refresh=arguments.on_stale == "refresh")
    launch.check_covers(profile, arguments.command)
    launch.run(profile, arguments.command, options, arguments.require)


def _show(arguments: Namespace) -> int:
    profile = pipeline.load_profile(arguments.profile)
    profile.check_phase(arguments.phase)
    view = {"text": views.as_text, "names": views.as_names, "json": views.as_json}[arguments.format]
    print(view(profile, arguments.phase))
    return 0


def _explain(arguments: Namespace) -> int:
    # These load a disassembler, and `run` should start fast.
    from syslace.cli.explanation_view import as_text
    from syslace.pipeline.explanation import explain

    profile = pipeline.load_profile(arguments.profile)
    profile.check_phase(arguments.phase)
    print(as_text(explain(profile, arguments.syscall, arguments.phase)))
    return 0


def _doctor(_arguments: Namespace) -> int:
    from syslace.runtime.probe import probe_backend

    def works(kind: str, name: str, probe: Callable[[str], None]) -> bool:
        try:
            probe(name)
        except SyslaceError as error:
            print(f"{kind:8} {name:12} no: {printable(str(error))}")
            return False
        print(f"{kind:8} {name:12} works")
        return True

    backends = [works("back end", name, probe_backend) for name in BACKENDS]
    for name in TRACERS:
        works("tracer", name, probe_tracer)
    print("\nseccomp and ebpf use ptrace, so no debugger can attach to a confined program.")
    return 0 if any(backends) else 1


ACTIONS: dict[str, Callable[[Namespace], int]] = {
    "generate": _generate,
    "learn": _learn,
    "run": _run,
    "show": _show,
    "explain": _explain,
    "doctor": _doctor,
}
