"""Each row of the paper's Table 2 happens with no policy, and not under its defence."""

from functools import cache

import pytest

from support import VIOLATION, execute, read_log, syslace
from syslace.eval.experiments.settings import Settings
from syslace.eval.harness.compiled import build_program
from syslace.eval.registry import run_experiment
from syslace.eval.subjects.patterns import HAPPENED, PATTERNS, UNAVAILABLE

SEQUENCES = [pattern.name for pattern in PATTERNS if pattern.kind == "flow"]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    programs = {pattern.name: pattern.program for pattern in PATTERNS} | {"in-order": "sequences"}
    build = cache(lambda program: build_program(program, tmp_path_factory.mktemp(program)))
    return lambda name: build(programs[name])


@pytest.fixture
def confined(built, backend, tmp_path):
    def run(name, *options):
        binary, profile = built(name)
        options = ["--backend", backend, "--log", "log", *options]
        result = syslace("run", profile, *options, "--", binary, name, cwd=tmp_path)
        return result, [(entry["rule"], entry["prevented"]) for entry in read_log(tmp_path / "log")]

    return run


@pytest.mark.parametrize("pattern", PATTERNS, ids=lambda pattern: pattern.name)
def test_the_defence_stops_the_pattern(built, confined, pattern, tmp_path):
    free = execute(built(pattern.name)[0], pattern.name, cwd=tmp_path)
    if free.returncode == UNAVAILABLE:
        pytest.skip(f"the kernel refuses {free.stderr}")
    assert free.stdout == HAPPENED
    (tmp_path / "rules").write_text(pattern.rules_text)
    result, logged = confined(pattern.name, "--rules", "rules", "--require", pattern.kind)
    expected = {
        "limit": (0, "did not happen\n", [("limit", True)] * 18),
        "flow": (VIOLATION, "", [("flow", True)]),
        "serialize": (0, "did not happen\n", []),
    }
    assert (result.returncode, result.stdout, logged) == expected[pattern.kind], result.stderr


@pytest.mark.parametrize("name", SEQUENCES)
def test_a_call_out_of_order_fails_however_often_it_is_tried(confined, name):
    result, logged = confined(name, "--require", "flow", "--on-violation", "errno")
    assert (result.stdout, logged) == ("did not happen\n", [("flow", True)] * 2), result.stderr


def test_the_same_calls_pass_in_their_own_order(confined):
    result, logged = confined("in-order", "--require", "flow")
    assert (result.stdout, logged) == (HAPPENED, [])


@pytest.mark.parametrize("name", ["waitid", "socket-execve", "write-madvise"])
def test_the_set_alone_stops_no_kind_of_pattern(built, name, tmp_path):
    binary, profile = built(name)
    assert syslace("run", profile, "--", binary, name, cwd=tmp_path).stdout == HAPPENED


def test_the_cost_benchmark_times_each_policy(tmp_path):
    report = run_experiment("cost", Settings((), tmp_path, quick=True))
    rows = {row["policy"]: row for row in report.rows}
    value, low, high = rows["seccomp"]["to_reference"]
    assert 0 < low <= value <= high
    assert rows["seccomp"]["nanoseconds"] > 0
    assert rows["seccomp"]["start_seconds"] > 0
