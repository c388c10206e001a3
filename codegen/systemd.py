"""A profile as a drop-in for a systemd service."""

import textwrap
from collections.abc import Iterable, Iterator

from syslace.codegen.launchers import SYSTEMD
from syslace.codegen.stateless import Export, Settings, as_comments, stateless
from syslace.policy.flat import Answer, Flat, flatten
from syslace.policy.profile import Profile
from syslace.policy.syscalls import ALWAYS_ALLOWED

__all__ = ["export_systemd"]

_ANSWERS = {Answer.KILL: "kill", Answer.EPERM: "EPERM", Answer.ENOSYS: "ENOSYS"}
# systemd adds its @default group to every allow-list.
_DEFAULT_GROUP = (
    "arch_prctl brk clock_getres clock_gettime clock_nanosleep execve exit exit_group futex "
    "futex_waitv get_robust_list get_thread_area getegid geteuid getgid getgroups getpgid getpgrp "
    "getpid getppid getrandom getresgid getresuid getrlimit getsid gettid gettimeofday getuid "
    "membarrier mmap mprotect munmap nanosleep pause prlimit64 restart_syscall rseq rt_sigreturn "
    "sched_getaffinity sched_yield set_robust_list set_thread_area set_tid_address time "
    # Later versions add @sandbox.
    "landlock_add_rule landlock_create_ruleset landlock_restrict_self seccomp"
)
_FAMILIES = {
    1: "AF_UNIX",
    2: "AF_INET",
    10: "AF_INET6",
    16: "AF_NETLINK",
    17: "AF_PACKET",
    38: "AF_ALG",
    40: "AF_VSOCK",
}


def export_systemd(profile: Profile, settings: Settings) -> Export:
    flat, _, statement = stateless(profile, SYSTEMD, settings, by_name=True)
    # The kernel passes these by itself, and systemd 252 warns of their names.
    allowed = sorted(flat.allowed.keys() - ALWAYS_ALLOWED)
    if settings.violation == Answer.LOG:
        directives = ["SystemCallLog=", *_wrapped("SystemCallLog=~", allowed)]
    else:
        directives = list(_filter(flat, allowed, settings.violation))
        replaced = "SystemCallFilter="
        if families := _address_families(profile):
            directives += ["RestrictAddressFamilies=", f"RestrictAddressFamilies={families}"]
            statement.append("kept: socket's address families; any other gets EAFNOSUPPORT")
            replaced += " and RestrictAddressFamilies="
        statement += [
            f"this replaces the unit's own {replaced}",
            "it binds every Exec line of the unit, so name the programs of ExecStartPre=, "
            "ExecReload= and ExecStop= with --exec when you make the profile",
        ]
        if settings.violation != Answer.ENOSYS:
            statement.append("before systemd 255, a call that it does not know is a violation")
    lines = [*as_comments(statement), "[Service]", *directives, ""]
    return Export("\n".join(lines).encode(), statement)


def _filter(flat: Flat, allowed: list[str], violation: Answer) -> Iterator[str]:
    refused = [
        f"{name}:{_ANSWERS[case.answer]}"
        for name, (case,) in flat.cases.items()
        if case.answer not in (Answer.ALLOW, violation)
    ]
    yield from ("SystemCallArchitectures=", "SystemCallArchitectures=native")
    yield f"SystemCallErrorNumber={_ANSWERS[violation]}"
    # Without the empty line, these would only add to the unit's own list.
    yield "SystemCallFilter="
    yield from _wrapped("SystemCallFilter=", allowed)
    yield from _wrapped("SystemCallFilter=~", sorted(set(_DEFAULT_GROUP.split()) - set(allowed)))
    yield from _wrapped("SystemCallFilter=~", refused)


def _wrapped(key: str, words: Iterable[str]) -> list[str]:
    return textwrap.wrap(" ".join(words), 100, initial_indent=key, subsequent_indent=key)


def _address_families(profile: Profile) -> str:
    """Empty unless the profile allows `socket` only for families that have a name here."""
    named = set()
    for terms in flatten(profile).allowed.get("socket", ()):
        family = next((c.value for c in terms if (c.argument, c.mask) == (0, 0xFFFFFFFF)), None)
        if family not in _FAMILIES:
            return ""
        named.add(_FAMILIES[family])
    return " ".join(sorted(named))
