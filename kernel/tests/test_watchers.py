"""A silent log means something only while the kernel's checks are on."""

from pathlib import Path


def test_lockdep_has_not_given_up():
    statistics = dict(
        line.strip().split(":", 1)
        for line in Path("/proc/lockdep_stats").read_text().splitlines()
        if ":" in line
    )
    assert int(statistics["debug_locks"]) == 1


def test_kasan_and_the_rcu_checks_are_built_in():
    symbols = set(Path("/proc/kallsyms").read_text().split())
    assert {"kasan_report", "lockdep_rcu_suspicious"} <= symbols


def test_kernel_is_untainted():
    assert Path("/proc/sys/kernel/tainted").read_text() == "0\n"
