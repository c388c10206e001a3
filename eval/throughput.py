"""Interleaved runs of a server's loads, with the server and the load on cores of their own."""

import contextlib
import logging
import os
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any

from syslace.eval.definition import Server
from syslace.eval.instance import Instance
from syslace.eval.journal import Journal
from syslace.eval.loads import Load
from syslace.eval.network import enter_private_network
from syslace.eval.ratios import by_round, paired_ratio, rotated
from syslace.eval.report import Report, Row
from syslace.eval.site import Failure
from syslace.tracer.procfs import processor_seconds

__all__ = ["LOAD", "SERVER", "compared", "interleave", "measure_loads", "pinned", "usable_loads"]

_LOG = logging.getLogger("syslace")
SERVER, LOAD = "server", "load"
_ALL_CORES = sorted(os.sched_getaffinity(0))
# memcaslap moves itself to the first core, so the load gets the first half.
_HALF = max(len(_ALL_CORES) // 2, 1)
_CORES = {LOAD: _ALL_CORES[:_HALF], SERVER: _ALL_CORES[_HALF:] or _ALL_CORES}


@contextlib.contextmanager
def pinned(role: str) -> Iterator[None]:
    """Whatever is started in here stays on that role's cores."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, _CORES[role])
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def usable_loads(server: Server, report: Report) -> list[Load]:
    usable = []
    for wanted in server.loads:
        load = wanted if wanted.is_installed() else wanted.fallback or wanted
        if load.is_installed():
            usable.append(load)
        else:
            report.skip(f"{server.name} under {load.name}", f"run: apt-get install {load.package}")
    return usable


def measure_loads(
    server: Server, instance: Instance, loads: Sequence[Load], seconds: int
) -> list[Row]:
    """A sample for each load, after the server's short benchmark as a warm-up."""
    samples: list[Row] = []
    with pinned(LOAD):
        server.load(instance)
        for load in loads:
            start, before = time.monotonic(), _work(instance)
            result = load.run(instance.site, seconds)
            busy = (_work(instance) - before) / (time.monotonic() - start) / len(_CORES[SERVER])
            samples.append({"tool": load.name, **result._asdict(), "server_busy": round(busy, 3)})
        server.wait_for_answer(instance)
    return samples


def _work(instance: Instance) -> float:
    return sum(
        processor_seconds(pid, with_children=True) for pid in {instance.pid, *instance.processes}
    )


def interleave(
    server: Server,
    variants: Sequence[str],
    rounds: int,
    journal: Journal,
    report: Report,
    prepare: Callable[[], Callable[[str], list[Row]]],
) -> None:
    """Add each variant's samples for each round. `prepare` runs only if one has to be measured."""
    _LOG.info(f"measuring {server.name}")
    prepared = cache(prepare)
    broken: set[str] = set()

    def measure(variant: str) -> list[Row]:
        try:
            run = prepared()
        except Failure:
            broken.update(variants)
            raise
        enter_private_network()
        with pinned(SERVER):
            return run(variant)

    for turn in range(rounds):
        for variant in (v for v in rotated(variants, turn) if v not in broken):
            key = f"{server.name}, {variant}, round {turn + 1}"
            try:
                samples = journal.step(key, partial(measure, variant))
            except (Failure, OSError) as failure:
                report.fail(key, failure)
                continue
            labels = {"server": server.name, "variant": variant, "round": turn}
            report.samples += [{**labels, **sample} for sample in samples]


def compared(samples: Sequence[Mapping[str, Any]], baseline: str) -> Iterator[dict[str, object]]:
    """A row for each server, tool and variant, with its ratios to the `baseline` variant."""
    for server, tool, variant in dict.fromkeys(
        (s["server"], s["tool"], s["variant"]) for s in samples
    ):
        row: dict[str, object] = {"server": server, "tool": tool, "variant": variant}
        for key, name in (
            ("throughput", "throughput"),
            ("milliseconds", "latency"),
            ("server_busy", ""),
        ):
            values, base = (
                by_round(samples, key, server=server, tool=tool, variant=v)
                for v in (variant, baseline)
            )
            row[key] = statistics.mean(values.values()) if values else None
            if name and variant != baseline and (ratio := paired_ratio(values, base)):
                row |= {f"relative_{name}": ratio.describe(), f"{name}_ratio": list(ratio)}
        yield row | {"runs": len(values)}
