"""What the load tools' output is taken to mean, and the statistics over it."""

import itertools
import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from syslace.eval.harness import loads
from syslace.eval.results.comparisons import AGAIN, Pair, compared
from syslace.eval.results.failure import Failure
from syslace.eval.results.journal import open_journal
from syslace.eval.results.ratios import Ratio, paired_ratio, rotated
from syslace.eval.subjects.recorded_tuples import recorded_tuples

AB, DNSEVAL, DNSPERF = loads.ab("url"), loads.dnseval("file", "name"), loads.dnsperf("file")
REDIS, MEMCASLAP, PGBENCH = loads.redis_benchmark(1), loads.memcaslap(1), loads.pgbench("p", "c")
MEMTIER = loads.memtier("redis", 1, REDIS)
AB_OUTPUT = """Failed requests:        0
Requests per second:    200.50 [#/sec] (mean)
Time per request:       8.000 [ms] (mean)
Time per request:       0.200 [ms] (mean, across all concurrent requests)
"""
DNSPERF_OUTPUT = """  Queries lost:         0 (0.00%)
  Response codes:       NOERROR 20 (100.00%)
  Queries per second:   900.5
  Average Latency (s):  0.002 (min 0.001, max 0.004)
"""
DNSEVAL_OUTPUT = "127.0.0.1   0.155   0.066   0.458   0.059   %0   300   QR AA -- RD   NOERROR\n"
MEMTIER_OUTPUT = """Type     Ops/sec   Hits/sec  Misses/sec  Avg. Latency  p50 Latency  KB/sec
Sets      200.00        ---         ---       0.01300      0.01500   15.00
Totals   2000.50      10.00     1790.50       0.01250      0.01500   90.00
"""


@pytest.mark.parametrize(
    ("load", "output", "result"),
    [
        (AB, AB_OUTPUT, (200.5, 8)),
        (DNSPERF, DNSPERF_OUTPUT, (900.5, 2)),
        (DNSEVAL, DNSEVAL_OUTPUT, (None, 0.155)),
        (REDIS, '"test","rps","avg_latency_ms"\n"SET","100","3"\n"GET","300","1"\n', (150, 2)),
        (MEMTIER, MEMTIER_OUTPUT, (2000.5, 0.0125)),
        (PGBENCH, "latency average = 0.5 ms\ntps = 70.5 (without", (70.5, 0.5)),
    ],
)
def test_a_good_run_gives_its_figures(load, output, result):
    assert load.parse(output) == result


@pytest.mark.parametrize(
    ("load", "output"),
    [
        (AB, AB_OUTPUT + "Non-2xx responses:      5000\n"),
        (AB, AB_OUTPUT.replace("requests:        0", "requests:        3")),
        (DNSPERF, DNSPERF_OUTPUT.replace("lost:         0", "lost:         2")),
        (DNSPERF, DNSPERF_OUTPUT.replace("NOERROR", "REFUSED")),
        (DNSPERF, DNSPERF_OUTPUT.replace("(100.00%)", "(100.00%), SERVFAIL 1 (0.00%)")),
        (DNSEVAL, DNSEVAL_OUTPUT.replace("%0", "\x1b[33m%100")),
        (DNSEVAL, DNSEVAL_OUTPUT.replace("NOERROR", "NXDOMAIN")),
        (MEMTIER, MEMTIER_OUTPUT + "server 127.0.0.1:1 handle error response: -ERR"),
        (PGBENCH, "number of failed transactions: 4\nlatency average = 0.5 ms\ntps = 70"),
    ],
)
def test_a_failed_request_is_never_a_data_point(load, output):
    with pytest.raises(Failure):
        load.parse(output)


@given(st.sampled_from([AB, DNSEVAL, DNSPERF, REDIS, MEMCASLAP, MEMTIER, PGBENCH]), st.text())
def test_other_output_is_a_failure(load, output):
    with pytest.raises(Failure):
        load.parse(output)


@pytest.mark.parametrize("rounds", [3, 10, 18])
def test_a_ratios_interval_holds_the_truth_nineteen_times_in_twenty(rounds):
    noise, hits = random.Random(1), 0
    for _ in range(2000):
        drift = [math.exp(noise.gauss(0, 1)) for _ in range(rounds)]
        values = {
            round_: 0.9 * d * math.exp(noise.gauss(0, 0.05)) for round_, d in enumerate(drift)
        }
        ratio = paired_ratio(values, dict(enumerate(drift)))
        hits += ratio.low <= 0.9 <= ratio.high
    assert 0.93 < hits / 2000 < 0.97


@pytest.mark.parametrize(
    ("low", "high", "outcome"),
    [
        (0.985, 1.015, "equivalent"),
        (1.005, 1.015, "equivalent"),
        (0.47, 1.27, "inconclusive"),
        (0.97, 0.99, "inconclusive"),
        (0.9, 0.975, "different"),
        (1.03, 1.2, "different"),
    ],
)
def test_an_outcome_is_that_of_the_whole_interval(low, high, outcome):
    assert Ratio((low + high) / 2, low, high).outcome == outcome


def test_one_round_gives_no_ratio():
    assert paired_ratio({0: 5}, {0: 10, 1: 20}) is None


def samples_of(runs):
    keys = ("server", "variant", "round", "throughput")
    fixed = {"tool": "ab", "milliseconds": 1, "server_busy": 1}
    return [dict(zip(keys, run, strict=True)) | fixed for run in runs]


@pytest.mark.parametrize(
    ("again", "outcomes"),
    [
        ([100] * 3, ["different", "equivalent", "inconclusive"]),
        ([90, 100, 110], ["inconclusive"] * 3),
        ([], ["inconclusive"] * 3),
    ],
)
def test_an_outcome_needs_the_a_a_row_and_a_fair_baseline(again, outcomes):
    rates = {"bare": [100] * 3, AGAIN: again, "slow": [50] * 3, "same": [100] * 3}
    runs = [("a", name, *run) for name, each in rates.items() for run in enumerate(each)]
    pairs = [Pair("slow", "bare"), Pair("same", "bare"), Pair("same", "bare", understates=True)]
    rows = list(compared(samples_of(runs), "bare", pairs))
    assert [row["throughput_outcome"] for row in rows[-3:]] == outcomes


def test_each_mechanism_takes_each_place_and_follows_each_other_once():
    orders = [rotated("abcdef", round_) for round_ in range(6)]
    assert all(sorted(place) == list("abcdef") for place in zip(*orders, strict=True))
    assert len({pair for order in orders for pair in itertools.pairwise(order)}) == 30


def test_the_mean_over_servers_leaves_out_a_round_that_lacks_one():
    runs = [(server, "bare", round_, 100) for server in "ab" for round_ in range(3)]
    runs += [("a", "filter", round_, 25) for round_ in range(3)]
    runs += [("b", "filter", round_, 100) for round_ in range(2)]
    *_, mean = compared(samples_of(runs), "bare", [Pair("filter", "bare")])
    assert (mean["server"], mean["runs"]) == ("all", 2)
    assert mean["throughput_ratio"] == pytest.approx([0.5] * 3)


@pytest.mark.parametrize(("conditions", "first"), [("same", "kept"), ("other", "again")])
def test_an_interrupted_experiment_resumes(tmp_path, conditions, first):
    path = tmp_path / "journal"
    with pytest.raises(KeyboardInterrupt), open_journal(path, "same", 2) as journal:
        journal.step("first", lambda: "kept")
        path.write_text(path.read_text() + '\n["second", "cut sh')
        raise KeyboardInterrupt
    with open_journal(path, conditions, 2) as journal:
        assert [journal.step(key, lambda: "again") for key in ("first", "second")] == [
            first,
            "again",
        ]
    assert not path.exists()


def test_recorded_tuples_keep_their_order_and_leave_out_addresses():
    log = [
        "7  read(0x5, 0x7ffc00001000, 0x400)   = 0x10",
        "7  read(0x3, 0, 0x400 <unfinished ...>",
        "7  <... read resumed>)                = 0x10",
        "8  read(0x5, 0x7ffc00002000, 0x400)   = 0x10",
        "8  getpid()                           = 0x8",
        "8  +++ exited with 0 +++",
    ]
    assert recorded_tuples(log) == {"read": [{0: 5, 2: 1024}, {0: 3, 2: 1024}], "getpid": [{}]}
