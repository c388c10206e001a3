"""Checks that a command may run under a profile, and hands it to the supervisor."""

import ctypes
import logging
import os
import signal
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NoReturn

from syslace.policy.commands import find_command, image_of, original_environment
from syslace.policy.errors import SyslaceError
from syslace.policy.profile import Profile
from syslace.runtime import protection
from syslace.runtime.filters import Filters, choose_filters
from syslace.runtime.options import EBPF, SECCOMP, SECCOMP_EBPF, Options
from syslace.runtime.plan import pack_plan

__all__ = [
    "check_covers",
    "choose_backend",
    "find_supervisor",
    "run",
    "supervisor_command",
]

_LOG = logging.getLogger("syslace")
_NATIVE = Path(__file__).with_name("native")


def choose_backend(requested: str, required: Collection[str]) -> str:
    if requested != "auto":
        return requested
    return EBPF if "flow" in required and os.geteuid() == 0 else SECCOMP


def check_covers(profile: Profile, command: Sequence[str]) -> None:
    image = image_of(find_command(command[0]))
    paths = [program.path for program in profile.programs]
    if not any(
        os.path.exists(path) and os.path.exists(image) and os.path.samefile(path, image)
        for path in paths
    ):
        raise SyslaceError(
            f"the profile covers {', '.join(paths)}, not {image}; "
            "use that program's profile, or add it with --exec"
        )


def run(supervisor: str, profile: Profile, command: Sequence[str], options: Options) -> NoReturn:
    """Replace this process with the supervisor, which exits with the command's status."""
    filters = choose_filters(profile, options)
    shortfalls = protection.shortfalls(profile, filters, options)
    protection.check_required(shortfalls, options)
    arguments, _ = supervisor_command(supervisor, profile, filters, options, command)
    _LOG.info(protection.describe(profile, shortfalls, options, as_root=os.geteuid() == 0))
    # Python ignores these, and does not remember whether they were ignored before. systemd's
    # services expect to find SIGPIPE ignored.
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    if os.environ.get("SYSTEMD_EXEC_PID") != str(os.getpid()):
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        os.execve(arguments[0], arguments, original_environment())
    except OSError as error:
        raise SyslaceError(
            f"cannot start {arguments[0]}: {error.strerror}; reinstall syslace"
        ) from None


def supervisor_command(
    supervisor: str, profile: Profile, filters: Filters, options: Options, command: Sequence[str]
) -> tuple[list[str], int]:
    """The supervisor's arguments, and the descriptor of the plan that it must inherit."""
    path = find_command(command[0])
    plan = os.memfd_create("syslace-plan", 0)
    with open(plan, "wb", closefd=False) as stream:
        stream.write(pack_plan(profile, filters, options, str(_NATIVE / "filter.o")))
    return [supervisor, str(plan), path, *command], plan


def find_supervisor(backend: str) -> str:
    if backend == SECCOMP_EBPF:
        raise SyslaceError(
            "the seccomp-ebpf back end needs a patched kernel and is not part of this version; "
            "use --backend seccomp or ebpf"
        )
    supervisor = _NATIVE / f"supervisor-{backend}"
    if not os.access(supervisor, os.X_OK):
        raise SyslaceError(f"{supervisor} is missing; reinstall syslace, or run make in a checkout")
    if backend == EBPF:
        _check_ebpf()
    return str(supervisor)


def _check_ebpf() -> None:
    if os.geteuid() != 0:
        raise SyslaceError("the ebpf back end needs root; run as root, or use --backend seccomp")
    if not os.path.exists("/sys/kernel/btf/vmlinux"):
        raise SyslaceError(
            "the ebpf back end needs /sys/kernel/btf/vmlinux; "
            "boot a kernel built with CONFIG_DEBUG_INFO_BTF, or use --backend seccomp"
        )
    try:
        ctypes.CDLL("libbpf.so.1")
    except OSError:
        raise SyslaceError("the ebpf back end needs libbpf; run: apt-get install libbpf1") from None
