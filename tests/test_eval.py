"""The shape of what the experiments write. Their timings are not tested."""

import csv
import json
from dataclasses import replace

import pytest

from support import SYSLACE, machine, succeed
from syslace.eval.experiments import Settings, run_experiment
from syslace.eval.report import Report
from syslace.eval.servers import redis
from syslace.pipeline import load_profile


def evaluate(experiment, folder, *options):
    printed = succeed(SYSLACE, "eval", experiment, "--quick", "-o", folder, *options).stdout
    assert printed.strip() == (folder / f"{experiment}.md").read_text().strip()
    rows = json.loads((folder / f"{experiment}.json").read_text())["rows"]
    assert len(list(csv.DictReader((folder / f"{experiment}.csv").open()))) == len(rows)
    return rows


def test_surface_has_the_papers_row_and_what_was_measured(tmp_path, network):
    paper, hybrid, static = evaluate("surface", tmp_path, "--server", "memcached")
    assert (paper["total"], paper["reduction"]) == (101, pytest.approx(0.554, abs=0.001))
    phases = load_profile(tmp_path / "profiles" / "memcached.json").programs[0].phases
    init, serving = (set(phases[name].calls) for name in ("init", "serving"))
    sizes = [len(calls) for calls in (init, serving, init & serving, init | serving)]
    assert [hybrid[key] for key in ("init", "serving", "common", "total")] == sizes
    assert static["init"] == static["total"] > hybrid["init"]
    assert (tmp_path / "surface.png").read_bytes().startswith(b"\x89PNG")


def test_a_traced_profile_breaks_a_background_save(tmp_path, network):
    (row,) = evaluate("traced", tmp_path, "--server", "redis")
    assert "background save" in row["broken_steps"]
    assert row["broken"] <= row["steps"]


def test_the_tracers_are_measured(tmp_path):
    machine.require_ebpf()
    strace, bcc, log = evaluate("tracers", tmp_path)
    assert (strace["lost_events"], bcc["lost_events"]) == (0, 0)
    assert bcc["calls"] > 50_000
    assert log["peak_MB"] > 0


def test_a_server_that_is_not_installed_is_skipped_with_its_package(tmp_path, monkeypatch):
    monkeypatch.setattr(redis, "SERVER", replace(redis.SERVER, needs={"absent": "some-package"}))
    report = run_experiment("surface", Settings(("redis",), tmp_path, quick=True))
    assert (report.rows, report.skipped) == ([], {"redis": "run: apt-get install some-package"})


def test_text_stays_text_in_a_table():
    table = Report("title", {"cell": ""}, rows=[{"cell": "a|b\n<i>"}]).as_markdown()
    assert table.splitlines()[-1] == r"| a\|b\\n\<i\> |"
