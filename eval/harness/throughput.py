"""Rounds in which a server runs under several variants at once, and each is loaded in turn."""

import contextlib
import logging
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial

from syslace.eval.harness.cores import LOAD, SERVER, pinned
from syslace.eval.harness.instance import Instance
from syslace.eval.harness.loads import Load
from syslace.eval.harness.network import private_network
from syslace.eval.harness.server import Server
from syslace.eval.harness.slices import Target, load_in_turns
from syslace.eval.results.journal import Journal
from syslace.eval.results.ratios import rotated
from syslace.eval.results.report import Report, Row

__all__ = ["Measure", "Start", "measure_rounds", "measure_side_by_side", "usable_loads"]

_LOG = logging.getLogger("syslace")

# Runs the server under one variant.
Start = Callable[[], contextlib.AbstractContextManager[Instance]]
# From a round's number, its samples.
Measure = Callable[[int], list[Row]]


def measure_rounds(
    server: Server,
    rounds: int,
    journal: Journal,
    report: Report,
    prepared: contextlib.AbstractContextManager[Measure],
) -> None:
    """Add each round's samples. `prepared` is entered only if one has to be measured."""
    _LOG.info(f"measuring {server.name}")
    with report.attempt(server.name), contextlib.ExitStack() as stack:
        measure = cache(partial(stack.enter_context, prepared))
        for round_ in range(rounds):
            key = f"{server.name}, round {round_ + 1}"
            if key not in journal:
                # A failure to prepare is that of every round.
                measure()
            with report.attempt(key):
                samples = journal.step(key, partial(lambda number: measure()(number), round_))
                report.samples += [{"server": server.name, "round": round_, **s} for s in samples]


def measure_side_by_side(
    server: Server,
    starts: Mapping[str, Start],
    loads: Sequence[Load],
    seconds: int | None,
    round_: int,
) -> list[Row]:
    """A sample for each variant and load, after the server's short benchmark as a warm-up."""
    targets = {}
    with contextlib.ExitStack() as stack:
        for variant in rotated(list(starts), round_):
            enter = stack.enter_context(private_network())
            with pinned(SERVER):
                targets[variant] = Target(stack.enter_context(starts[variant]()), enter)
            with pinned(LOAD):
                server.load(targets[variant].instance)
        with pinned(LOAD):
            samples = [
                load_in_turns(list(targets.values()), load, seconds or load.seconds)
                for load in loads
            ]
        for instance, enter in targets.values():
            enter()
            server.wait_for_answer(instance)
    return [
        {"variant": variant, **sample}
        for of_load in samples
        for variant, sample in zip(targets, of_load, strict=True)
    ]


def usable_loads(server: Server, report: Report) -> list[Load]:
    """Its loads that are installed, or their fallbacks. The others are noted as skipped."""
    usable = []
    for wanted in server.loads:
        if (load := wanted.usable) is not wanted:
            remedy = f"{load.name} stands in; docs/results/evaluation.md says how to get it"
            report.skip(f"{server.name} under {wanted.name}", f"it is not on the PATH, so {remedy}")
        if load.is_installed():
            usable.append(load)
        else:
            report.skip(f"{server.name} under {load.name}", f"run: apt-get install {load.package}")
    return usable
