"""The seccomp-ebpf back end decides as the reference evaluator does, and prevents all of it."""

from functools import partial

import pytest
import test_enforcement as visits
import test_live_decisions
import test_protection

from support import VIOLATION, execute, succeed
from support.guest import BUILT, NOBODY

CELLS = [cell for cell in test_protection.CELLS if cell[1] == "seccomp-ebpf"]


@pytest.mark.parametrize(("row", "column", "promise"), CELLS)
def test_a_cell_says_what_happens(row, column, promise, tmp_path, monkeypatch):
    monkeypatch.setattr(test_protection, "execute", partial(execute, **NOBODY))
    test_protection.test_a_cell_says_what_happens(
        lambda _: (BUILT / "ruled", BUILT / "ruled.json"), row, column, promise, tmp_path
    )


@pytest.mark.parametrize("seed", range(3))
def test_the_filter_agrees_with_the_evaluator(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(test_live_decisions, "succeed", partial(succeed, **NOBODY))
    puppet = test_live_decisions.places_in(BUILT / "puppet")
    stats = test_live_decisions.assert_agrees(puppet, tmp_path, seed, backend="seccomp-ebpf")
    assert stats["supervised_calls"] == 0


@pytest.mark.parametrize("name", ["signal_storm", "threads"])
def test_an_awkward_program_keeps_to_its_flow(program, confined, logged, name):
    binary, profile = program(name)
    result = confined(profile, [binary])
    assert (result.returncode, logged("rule")) == (0, []), result.stderr


@pytest.fixture
def visit(program, confined, tmp_path):
    def run(instructions, **options):
        binary, profile = program("visitor")
        (tmp_path / "code").write_bytes(instructions + visits.RETURN)
        return confined(profile, [binary, "code", "made"], **options)

    return run


@pytest.mark.parametrize(
    ("instructions", "call", "rule"),
    [
        (visits.number("getppid") + visits.SYSCALL, "getppid", "origin"),
        (visits.number(0x40000027) + visits.SYSCALL, "x32_39", "set"),
        (visits.number("writev") + visits.INT_80, "i386_20", "set"),
    ],
    ids=["elsewhere", "x32", "i386"],
)
def test_a_side_door_is_shut(visit, logged, instructions, call, rule):
    result = visit(instructions)
    assert (result.returncode, result.stdout) == (VIOLATION, "")
    assert logged("syscall", "rule", "prevented") == [(call, rule, True)]


def test_a_probe_for_a_newer_call_gets_enosys(visit, logged):
    numbers = map(visits.number, ["io_uring_setup", "clone3", 1000, 0xFFFFFFFF])
    result = visit(b"".join(n + visits.SYSCALL + visits.EXPECT_ENOSYS for n in numbers))
    assert (result.returncode, logged("rule")) == (0, [])


def test_errno_refuses_names_the_path_and_goes_on(visit, tmp_path):
    result = visit(visits.MKDIR, answer_errno=True)
    assert (result.returncode, (tmp_path / "made").exists()) == (0, False)
    assert 'mkdir("made", 0755)' in result.stderr
