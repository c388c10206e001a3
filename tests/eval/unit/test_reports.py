"""Stored results: how they are checked when read, and what is made of them."""

import json
import shutil

import pytest

from support import REPOSITORY
from syslace.base.errors import SyslaceError
from syslace.eval.experiments import cost
from syslace.eval.headline import with_headline
from syslace.eval.paper import hooks
from syslace.eval.paper.claims import judge_claims
from syslace.eval.paper.verdicts import over_cases
from syslace.eval.registry import EXPERIMENTS, rebuild, stored_report
from syslace.eval.results.report import Report, load_report

ARTIFACTS = REPOSITORY / "artifacts"


@pytest.mark.parametrize("name", [name for name in EXPERIMENTS if EXPERIMENTS[name].tabulator])
def test_the_published_samples_are_accepted(name):
    check = EXPERIMENTS[name].tabulator.check_samples
    assert load_report(ARTIFACTS / f"{name}.json", name, check).samples


@pytest.mark.parametrize(
    ("name", "spoil", "fault"),
    [
        ("surface", lambda d: d["samples"][0].pop("init"), "'init' is missing"),
        ("surface", lambda d: d["samples"][0].update(server="$x^$"), "not a plain name"),
        ("surface", lambda d: d["columns"].update(init="zz"), "unknown format"),
        ("surface", lambda d: d["skipped"].update(redis=1), "'redis' is missing or of the wrong"),
        ("surface", lambda d: d["samples"][0].update(density=10**400), "out of range"),
        ("micro", lambda d: d["samples"].pop(0), "lacks its baseline"),
        ("micro", lambda d: d["samples"][0].update(nanoseconds="1"), "'nanoseconds' is missing"),
        ("servers", lambda d: d["samples"][0].update(milliseconds=0), "out of range"),
        ("servers", lambda d: d["samples"][0].pop("throughput"), "'throughput' is missing"),
        ("draco", lambda d: d["samples"][-1].update(variant="cache", hits=0), "no hits"),
        ("draco", lambda d: d["samples"][1].update(compared=0), "out of range"),
        ("requests", lambda d: d["samples"][0].pop("instructions"), "'instructions' is missing"),
        ("requests", lambda d: d["made_with"].clear(), "'all' is missing"),
        ("hooks", lambda d: d["samples"][-1].update(round=1), "more than one round"),
        ("cost", lambda d: d["samples"][0].update(nanoseconds=0), "out of range"),
        ("defenses", lambda d: d["samples"].append({}), "does not take"),
    ],
)
def test_damage_is_named_and_nothing_is_written(name, spoil, fault, tmp_path):
    stored = json.loads((ARTIFACTS / f"{name}.json").read_text())
    spoil(stored)
    (tmp_path / f"{name}.json").write_text(json.dumps(stored))
    with pytest.raises(SyslaceError, match=f"is damaged.*{fault}"):
        rebuild(name, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == [f"{name}.json"]


def test_a_programming_error_is_not_blamed_on_the_file(tmp_path, monkeypatch):
    shutil.copy(ARTIFACTS / "hooks.json", tmp_path)
    monkeypatch.setattr(hooks, "by_round", None)
    with pytest.raises(TypeError):
        rebuild("hooks", tmp_path)


def published():
    return {name: stored_report(name, ARTIFACTS) for name in EXPERIMENTS}


def verdict(stored, words):
    return next(row for row in judge_claims(stored).rows if words in row["claim"])["verdict"]


def test_no_claim_holds_for_want_of_runs():
    stored = {"defenses": Report("title", {}, rows=[{"rule": "limit", "no_policy": "happened"}])}
    assert {row["verdict"] for row in judge_claims(stored).rows} == {"not measured"}


def test_a_looser_analysis_never_helps_a_claim():
    stored = published()
    assert verdict(stored, "start-up").startswith("reproduced")
    for row in stored["surface"].rows:
        if row["mode"] == "hybrid":
            row.update(init=100, total=400, reduction=0.75)
    assert verdict(stored, "start-up").startswith("not reproduced")


def test_a_defence_counts_only_if_the_pattern_happens_without_it():
    stored = published()
    assert verdict(stored, "Count limits") == "mechanism shown"
    stored["defenses"].rows[0]["seccomp_without_rule"] = "did not happen"
    assert verdict(stored, "Count limits") == "not reproduced"


@pytest.mark.parametrize(
    ("ratio", "control", "tool", "expected"),
    [
        ([0.5, 0.4, 0.6], "equivalent", "ab", "partly"),
        ([0.9, 0.8, 1.0], "equivalent", "ab", "inconclusive"),
        ([0.6, 0.5, 0.7], "equivalent", "ab", "inconclusive"),
        ([0.5, 0.4, 0.6], "inconclusive", "ab", "inconclusive"),
        ([0.5, 0.4, 0.6], "equivalent", "wrk", "not measured"),
    ],
)
def test_a_time_counts_with_its_whole_interval_and_the_papers_tool(ratio, control, tool, expected):
    labels = {"server": "nginx", "tool": tool}
    rows = [
        labels | {"variant": "A/A", "throughput_outcome": control},
        labels | {"variant": "notifier", "throughput_ratio": ratio},
    ]
    assert verdict({"servers": Report("", {}, rows)}, "notifier changes throughput") == expected


@pytest.mark.parametrize(
    ("holds", "expected"),
    [
        ([True, True, True], "reproduced"),
        ([True, True, None], "partly"),
        ([True, False, False], "partly"),
        ([False, False, None], "not reproduced"),
        ([False, None], "inconclusive"),
        ([None], "inconclusive"),
    ],
)
def test_a_claim_about_several_cases(holds, expected):
    cases = dict(zip("abc", holds, strict=False))
    assert over_cases(cases, cases).word == expected


def test_the_published_results_are_whole_and_give_the_published_verdicts():
    stored = published()
    assert not [failure for report in stored.values() for failure in report.failures]
    claims = judge_claims(stored).as_markdown()
    assert claims == (ARTIFACTS / "claims.md").read_text()
    assert "Warning" not in claims


def test_results_from_several_commits_are_warned_of(caplog):
    stored = published()
    stored["servers"].made_with["nginx"] = {"commit": "0123456789", "kernel": "6.1"}
    assert "servers from 0123456789" in judge_claims(stored).notes[0]
    assert "not all from one clean commit" in caplog.text


def test_the_readme_has_the_published_figures():
    readme = (REPOSITORY / "README.md").read_text()
    assert "| nginx |" in readme
    assert with_headline(readme.replace("| nginx |", "| other |"), ARTIFACTS) == readme


@pytest.mark.parametrize("name", ["servers", "draco"])
def test_results_of_the_last_release_rebuild(name, tmp_path):
    shutil.copy(REPOSITORY / "tests/data/eval" / f"{name}.json", tmp_path)
    report = rebuild(name, tmp_path)
    assert {row.get("throughput_outcome") for row in report.rows} == {None, "inconclusive"}
    assert "an unknown commit" in (tmp_path / f"{name}.md").read_text()


def test_a_host_that_changes_speed_between_rounds_does_not_move_a_cost():
    times = {"no filter": [100, 100, 200], "seccomp": [120, 120, 240]}
    report = Report("title", {})
    report.samples = [
        {"policy": policy, "round": round_, "nanoseconds": taken}
        for policy in times
        for round_, taken in enumerate(times[policy])
    ]
    cost.tabulate(report)
    assert report.rows[1]["to_bare"] == pytest.approx([1.2] * 3)


def test_a_cell_of_the_csv_has_one_number(tmp_path):
    Report("title", {"r": ".1f"}, rows=[{"r": [1.0, 0.5, 2.0]}]).save(tmp_path / "t")
    assert (tmp_path / "t.csv").read_text() == "r,r_low,r_high\n1.0,0.5,2.0\n"
    assert "| 1.0 (0.5 to 2.0) |" in (tmp_path / "t.md").read_text()


def test_text_stays_text_in_a_table():
    table = Report("title", {"cell": ""}, rows=[{"cell": "a|b\n<i>"}]).as_markdown()
    assert table.splitlines()[4] == r"| a\|b\\n\<i\> |"
