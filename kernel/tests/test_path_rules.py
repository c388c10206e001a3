"""Path rules on seccomp-ebpf, seen by their effect.

The checked kernel takes long to verify the walk, so one run shows everything.
"""

from support import SYSLACE, VIOLATION
from support.guest import BUILT, NOBODY, run

# The series' own selftest makes 100,000, with no launcher to report each refusal.
TRIES = 3000
LONG = "./" * 400
RULES = """
deny = [
    { syscall = "open", path = "shut/*" },
    { syscall = "open", path = "b" },
    { syscall = "open", path = "zo?/fatal", action = "kill" },
    { syscall = "chmod", path = "*.key" },
]
allow = [
    { syscall = "creat", path = "new/*" },
    { syscall = "creat", path = "shut/*" },
    { syscall = "rename", path = "new/*" },
    { syscall = "rename", path = "zoë/*" },
]
"""
STEPS = {
    "open shut/old": "EPERM",
    f"open shut/{LONG}old": "EPERM",
    f"open new/{LONG * 6}one": "ENAMETOOLONG",
    "openat2 shut/old": "ENOSYS",
    "creat shut/made": "EPERM",
    "creat unlisted": "EPERM",
    "creat new/one": "done",
    f"creat new/{LONG}two.key": "done",
    "rename new/one unlisted": "EPERM",
    "rename shut/old new/old": "EPERM",
    "rename new/one zoë/one": "done",
    "open zoë/one": "done",
    "chmod new/two.key": "EPERM",
    f"chmod new/{LONG}two.key": "EPERM",
    "fchmod zoë/one": "done",
}


def test_path_rules_refuse_only_what_they_name_and_cannot_be_raced(tmp_path, logged):
    (tmp_path / "rules").write_text(RULES)
    set_up = "mkdir shut new zoë && touch shut/old && echo a >a && echo b >b"
    run("sh", "-c", set_up, cwd=tmp_path, check=True, **NOBODY)
    options = "--backend", "seccomp-ebpf", "--rules", "rules", "--log", "log"
    command = BUILT / "path_calls", *STEPS, f"race {TRIES}", "open zoë/fatal", "creat new/late"
    words = SYSLACE, "run", BUILT / "path_calls.json", *options, "--", *command
    result = run(*words, cwd=tmp_path, **NOBODY)

    assert result.returncode == VIOLATION, result.stderr
    *answers, tally = result.stdout.splitlines()
    assert dict(zip(STEPS, answers, strict=True)) == STEPS
    files = {str(path.relative_to(tmp_path)): path.stat().st_mode for path in tmp_path.glob("*/*")}
    assert files == {"shut/old": 0o100644, "new/two.key": 0o100644, "zoë/one": 0o100600}
    assert not (tmp_path / "unlisted").exists()
    assert set(logged("rule", "prevented")) == {("deny", True)}

    opened_a, opened_b, refused = map(int, tally.split())
    assert (opened_b, opened_a + refused) == (0, TRIES)
    # Otherwise the thread did not race.
    assert min(opened_a, refused) > TRIES // 100
