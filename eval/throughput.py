"""Interleaved runs of the servers' loads under several variants, and the ratios between them."""

import contextlib
import logging
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial

from syslace.eval.cores import LOAD, SERVER, pinned
from syslace.eval.definition import Server
from syslace.eval.instance import Instance
from syslace.eval.journal import Journal
from syslace.eval.loads import Load
from syslace.eval.network import enter_private_network
from syslace.eval.ratios import by_round, paired_ratio, rotated
from syslace.eval.report import Report, Row
from syslace.eval.site import Failure
from syslace.tracer.procfs import processor_seconds

__all__ = ["Measure", "compared", "interleave", "measure_loads"]

_LOG = logging.getLogger("syslace")

# Starts the server under a variant, and returns a sample for each load.
Measure = Callable[[str], list[Row]]
_Prepare = Callable[[Server, Sequence[Load]], contextlib.AbstractContextManager[Measure]]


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
            loaded = time.monotonic() - start - load.idle_seconds
            busy = (_work(instance) - before) / loaded / len(SERVER)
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
    prepare: _Prepare,
) -> None:
    """Add each variant's samples for each round. `prepare` runs only if one has to be measured."""
    _LOG.info(f"measuring {server.name}")
    loads, stack = _usable_loads(server, report), contextlib.ExitStack()
    prepared = cache(lambda: stack.enter_context(prepare(server, loads)))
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

    with stack:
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


def _usable_loads(server: Server, report: Report) -> list[Load]:
    usable = []
    for wanted in server.loads:
        load = wanted if wanted.is_installed() else wanted.fallback or wanted
        if load.is_installed():
            usable.append(load)
        else:
            report.skip(f"{server.name} under {load.name}", f"run: apt-get install {load.package}")
    return usable


def compared(samples: Sequence[Row], baseline: str) -> Iterator[dict[str, object]]:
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
