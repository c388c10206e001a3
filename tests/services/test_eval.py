"""The shape of what the experiments write. Their timings are not tested."""

import csv
import itertools
import json
import shutil
from dataclasses import replace

import pytest

from support import REPOSITORY, SYSLACE, assert_one_line_error, machine, succeed, syslace
from syslace.eval.experiments.settings import Settings
from syslace.eval.harness import guest
from syslace.eval.registry import run_experiment
from syslace.eval.results.report import Report
from syslace.eval.servers.catalog import SERVERS
from syslace.pipeline import load_profile, save_profile, transition_graph
from syslace.pipeline.derive.user_rules import apply_rules
from syslace.policy.rules import Limit


def evaluate(experiment, folder, *options):
    printed = succeed(SYSLACE, "eval", experiment, "--quick", "-o", folder, *options).stdout
    assert printed.strip() == (folder / f"{experiment}.md").read_text().strip()
    return rows_of(experiment, folder)


def rows_of(experiment, folder):
    rows = json.loads((folder / f"{experiment}.json").read_text())["rows"]
    with (folder / f"{experiment}.csv").open() as table:
        assert len(list(csv.DictReader(table))) == len(rows)
    return rows


@pytest.fixture(scope="module")
def results(tmp_path_factory, network):
    machine.require_ebpf()
    folder = tmp_path_factory.mktemp("results")
    succeed(SYSLACE, "eval", "all", "--quick", "--server", "nginx", "-o", folder, timeout=900)
    return folder


def test_surface_has_the_papers_row_and_what_was_measured(results):
    paper, artifact, hybrid, static = rows_of("surface", results)
    assert (paper["total"], round(paper["reduction"], 3), artifact["serving"]) == (109, 0.523, 97)
    phases = load_profile(results / "profiles" / "nginx.json").programs[0].phases
    init, serving = (set(phases[name].calls) for name in ("init", "serving"))
    ever = {call for phase in phases.values() for call in phase.calls}
    sizes = [len(calls) for calls in (init, serving, init & serving, ever)]
    assert [hybrid[key] for key in ("init", "serving", "common", "total")] == sizes
    assert static["init"] == static["total"] > hybrid["init"]
    assert hybrid["default_init"] == len(phases["init"].possible) > hybrid["init"]
    assert (hybrid["socket_then_execve"], hybrid["socket_then_mprotect"]) == (False, False)


def test_only_a_traced_profile_keeps_the_applet_from_execve(results):
    rows = rows_of("applet", results)
    assert [(row["mode"], row["socket_then_execve"]) for row in rows] == [
        ("hybrid", True),
        ("traced", False),
    ]


def test_a_learned_server_leaves_only_unix_sockets_to_the_known_bugs(tmp_path, network):
    default, locked, docker, systemd = evaluate("risks", tmp_path, "--server", "redis")
    for row in (default, locked):
        assert [row[key] for key in ("run", "run_at_worst", "cbpf", "oci")] == [77] * 4
    assert 67 <= default["static_oci"] < 77
    assert (default["serving_can"], locked["serving_can"]) == (["exec"], [])
    assert "exec" in set(default["risks_open"]) - set(locked["risks_open"])
    assert docker["run"] == 67
    assert "namespaces" in set(systemd["risks_open"]) - set(docker["risks_open"])


def test_each_pattern_happens_without_its_rule_only(results):
    rows = rows_of("defenses", results)
    assert len(rows) == 9
    for backend in ("seccomp", "ebpf"):
        assert {row[f"{backend}_without_rule"] for row in rows} == {"happened"}
        assert {row[f"{backend}_with_rule"] for row in rows} == {"prevented"}


def test_every_mechanism_is_timed(results):
    micro, servers = rows_of("micro", results), rows_of("servers", results)
    assert [row["paper_cycles"] is None for row in micro] == [False] * 6 + [True] * 2
    variants = ["no filter", "A/A", "stacked cBPF", "notifier", "hybrid", "seccomp", "seccomp"]
    variants += ["no filter, beside ebpf", "ebpf"]
    assert [(row["variant"], row["tool"], row["runs"]) for row in servers] == [
        (variant, "ab", 2) for variant in variants
    ]
    assert [len(row["throughput_ratio"]) for row in servers if row["against"]] == [3] * 7
    assert 0 < rows_of("draco", results)[-1]["hit_rate"] <= 1
    conditions = {row["condition"] for row in rows_of("hooks", results)}
    assert conditions >= {"before", "beside ebpf", "after it is gone"}


def test_tables_and_plots_rebuild_from_the_raw_results(results, tmp_path):
    for path in results.glob("*.json"):
        stored = json.loads(path.read_text())
        (tmp_path / path.name).write_text(
            json.dumps(stored | {"rows": []} if stored["samples"] else stored)
        )
    succeed(SYSLACE, "eval", "all", "--rebuild", "-o", tmp_path)
    rebuilt = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    assert rebuilt == {path.name: path.read_bytes() for path in results.iterdir() if path.is_file()}
    assert rebuilt["servers.png"].startswith(b"\x89PNG")
    verdicts = [row["verdict"] for row in rows_of("claims", tmp_path)]
    # Those need the guest.
    assert verdicts.count("not measured") == 5


def test_damaged_results_are_refused_and_leave_no_journal(tmp_path):
    Report("title", {}, samples=[{"server": "nginx"}]).save(tmp_path / "surface")
    assert_one_line_error(syslace("eval", "all", "--rebuild", "-o", tmp_path), "is damaged")
    assert not list(tmp_path.glob("*.journal"))


def test_a_violation_under_the_users_profile_is_an_error_and_no_data_point(results, tmp_path):
    learned = load_profile(results / "profiles" / "nginx.json")
    # nginx goes on without the call, so nothing but the log tells.
    save_profile(apply_rules(learned, (Limit("setsockopt", 3),)), tmp_path / "mine.json")
    options = ["--quick", "--profile", tmp_path / "mine.json", "-o", tmp_path]
    wrong = syslace("eval", "servers", "--server", "redis", *options)
    assert_one_line_error(wrong, "does not cover /usr/bin/redis-server")
    options += ["--mechanism", "seccomp", "--rounds", "1"]
    result = syslace("eval", "servers", "--server", "nginx", *options)
    assert (result.returncode, "nginx, round 1: violation" in result.stderr) == (1, True)
    assert rows_of("servers", tmp_path) == []


def test_the_manuals_own_server_gets_its_rows_beside_the_others(results, tmp_path):
    page = (REPOSITORY / "docs/results/evaluation.md").read_text()
    (tmp_path / "mine.toml").write_text(page.split("```toml")[1].split("```")[0])
    (tmp_path / "www").mkdir()
    (tmp_path / "www/index.html").write_text("hello")
    shutil.copy(results / "surface.json", tmp_path)
    *kept, hybrid, _ = evaluate("surface", tmp_path, "--server", tmp_path / "mine.toml")
    assert kept == rows_of("surface", results)
    assert (hybrid["server"], hybrid["serving"] > hybrid["init"] > 0) == ("busybox-httpd", True)
    options = ["--server", tmp_path / "mine.toml", "--mechanism", "cBPF", "--rounds", "1"]
    rows = evaluate("servers", tmp_path, *options)
    assert [(row["variant"], row["runs"], row["throughput"] > 0) for row in rows] == [
        (variant, 1, True) for variant in ("no filter", "A/A", "stacked cBPF")
    ]


def test_each_open_risk_has_a_path_that_the_matrix_allows(results, tmp_path):
    graph = transition_graph(load_profile(results / "profiles" / "nginx.json"), "serving")
    rows = evaluate("distances", tmp_path, "--server", "nginx")
    assert [row["risk"] for row in rows] == rows_of("surface", results)[2]["risks_in_serving"]
    for row in rows:
        steps = list(itertools.pairwise(row["path"].split(" then ")))
        assert len(steps) == row["fewest_calls"] and set(steps) <= set(graph.edges)
        assert 0 < row["observed_density"] < row["allowed_density"]


def test_a_traced_profile_breaks_a_background_save(tmp_path, network):
    (row,) = evaluate("traced", tmp_path, "--server", "redis")
    assert "background save" in row["broken_steps"]
    assert row["broken"] <= row["steps"]


def test_the_check_after_a_step_does_not_break_it(tmp_path, network):
    (row,) = evaluate("traced", tmp_path, "--server", "nginx")
    # The check's client keeps its connection, for which nginx sets an option. ab's does not.
    assert "setsockopt" in row["denied_calls"]
    assert {"tls", "pause and continue", "load"} & set(row["broken_steps"]) == {"tls"}


def test_the_tracers_are_measured(tmp_path):
    machine.require_ebpf()
    *traced, log = evaluate("tracers", tmp_path)
    assert [row["lost_events"] for row in traced] == [0] * 4
    assert [round(row["calls"], -3) for row in traced] == [5_000, 50_000] * 2
    assert log["peak_MB"] > 0


def test_the_supervisor_is_measured_at_two_sizes(tmp_path):
    rows = evaluate("scale", tmp_path)
    assert [row["kind"] for row in rows] == ["processes", "threads", "mappings"] * 2
    assert all(row["seconds_at_ten_times"] > row["seconds"] > 0 for row in rows)


def test_images_are_measured(tmp_path):
    *_, small, large = evaluate("images", tmp_path)
    assert large["entries"] > 5 * small["entries"] and large["peak_MB"] > large["unpacking_MB"] > 0


def test_a_server_that_is_not_installed_is_skipped_with_its_package(tmp_path, monkeypatch):
    monkeypatch.setitem(
        SERVERS, "redis", replace(SERVERS["redis"], needs={"absent": "some-package"})
    )
    report = run_experiment("surface", Settings(("redis",), tmp_path, quick=True))
    assert (report.rows, report.skipped) == ([], {"redis": "run: apt-get install some-package"})


def test_a_kernel_that_is_not_cached_is_skipped_and_not_built(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    report = Report("title", {})
    assert [guest.bootable(kernel, kernel, report) for kernel in ("lean", "backports")] == [
        None
    ] * 2
    assert all("; run: make " in reason for reason in report.skipped.values())
    assert not list(tmp_path.iterdir())
    monkeypatch.setattr(guest, "_RUN", tmp_path / "absent")
    assert guest.bootable("lean", "installed", report) is None
    assert "checkout" in report.skipped["installed"]


def test_a_traced_matrix_is_near_the_observed_one_and_lets_its_benchmark_pass(tmp_path, network):
    (row,) = evaluate("flow", tmp_path, "--server", "nginx")
    assert (row["passed"], row["violations"]) == (row["runs"], [])
    assert row["observed"] < row["allowed"] < row["seen_calls"] ** 2 / 3
