"""Counts the instructions that a server takes for a request, in a guest with the patched kernel.

The host prepares a folder, with the profile and the filters. This module then runs in the guest.
"""

import contextlib
import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from syslace.eval.harness.guest import count_instructions
from syslace.eval.harness.instance import Instance
from syslace.eval.harness.loads import Load
from syslace.eval.harness.network import enter_private_network
from syslace.eval.harness.server import Server
from syslace.eval.harness.workdir import tool_environment
from syslace.eval.results.comparisons import AGAIN
from syslace.eval.results.journal import Journal
from syslace.eval.results.report import Report, Row
from syslace.eval.servers.catalog import SERVERS
from syslace.eval.subjects.baselines import Baselines
from syslace.eval.subjects.mechanisms import NONE, Subject
from syslace.eval.subjects.recorded_tuples import CACHED, IN_SEQUENCE, read_counts
from syslace.runtime.options import SECCOMP_EBPF

__all__ = ["PROFILE", "REQUESTS", "count_servers", "filter_of"]

PROFILE = "profile.json"
REQUESTS = 600
# The client always runs first. Or it would vary how much a server finds to do each time it wakes.
_FIRST = ("chrt", "--fifo", "1")


def filter_of(variant: str, folder: Path) -> Path:
    """Where the host puts the object of a variant that is a Seccomp-eBPF filter."""
    return folder / f"{variant}.o"


def _counted_load(server: Server) -> Load | None:
    """Its first load that can make a given number of requests."""
    loads = (load.usable for load in server.loads)
    return next((load for load in loads if load.counted and load.is_installed()), None)


def count_servers(
    servers: Sequence[Server],
    prepare: Callable[[Server, Load, Path], Row],
    variants: Sequence[str],
    clients: int,
    kernel: str | None,
    journal: Journal,
    report: Report,
) -> None:
    """Add a sample for each server and variant, which also has what `prepare` returns."""

    def count(server: Server, load: Load, kernel: str) -> list[Row]:
        with tempfile.TemporaryDirectory() as name:
            labels = {"server": server.name, **prepare(server, load, Path(name))}
            Baselines(Path(name))
            module = [sys.executable, "-P", "-m", __name__, server.name, name, str(clients)]
            commands = {
                "counting": ["env", f"PATH={tool_environment()['PATH']}", *module, *variants]
            }
            booted = count_instructions(kernel, Path(name), commands, user=0)
        report.versions["guest"] = f"{booted.release}, {kernel}"
        return [labels | sample for sample in json.loads(booted.output("counting"))]

    def step(server: Server) -> list[Row]:
        key = f"{server.name}, in the guest"
        if kernel and (load := _counted_load(server)):
            with report.attempt(key):
                return journal.step(key, partial(count, server, load, kernel))
        else:
            report.skip(key, "its load cannot make a given number of requests")
        return []

    # A count does not depend on what else the host does.
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        report.samples += [sample for samples in pool.map(step, servers) for sample in samples]


def _count(server: Server, folder: Path, clients: int, variants: Sequence[str]) -> Iterator[Row]:
    load = _counted_load(server)
    assert load and load.counted
    enter_private_network()
    with server.prepared() as (workdir, command):
        subject = Subject(server, workdir, command, folder / PROFILE)
        for variant in variants:
            with _started(subject, variant, folder) as instance:
                marks = []
                # The first run warms up. The others differ only in their length, so what it takes
                # to connect and to leave drops out.
                for requests in (REQUESTS, REQUESTS, 3 * REQUESTS):
                    words = (*_FIRST, *load.counted(requests, clients))
                    load.read(workdir.tool(*words, with_errors=True))
                    marks.append(instance.processor_seconds())
                counts = read_counts()._asdict() if variant in (IN_SEQUENCE, CACHED) else {}
            extra = (marks[2] - marks[1]) - (marks[1] - marks[0])
            instructions = round(extra * 1e9 / (2 * REQUESTS))
            yield {"tool": load.name, "variant": variant, "instructions": instructions, **counts}


def _started(
    subject: Subject, variant: str, folder: Path
) -> contextlib.AbstractContextManager[Instance]:
    if variant == SECCOMP_EBPF:
        return subject.under_syslace(variant)
    if (program := filter_of(variant, folder)).exists():
        return subject.under_filter(program)
    if variant in (NONE, AGAIN):
        return subject.server.running(subject.workdir, subject.command)
    return subject.under_baseline(variant, Baselines(folder))


if __name__ == "__main__":
    _, server_name, folder_name, client_count, *variant_names = sys.argv
    found = _count(SERVERS[server_name], Path(folder_name), int(client_count), variant_names)
    print(json.dumps(list(found)))
