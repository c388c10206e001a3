"""The load tools: how to run each for a given time, and what its output says."""

import csv
import math
import os
import re
import statistics
import subprocess
from collections.abc import Callable
from typing import NamedTuple

from syslace.eval.harness.workdir import is_installed
from syslace.eval.results.failure import Failure

__all__ = [
    "QUERIES_IN_FILE",
    "Load",
    "Result",
    "ab",
    "dnseval",
    "dnsperf",
    "memcaslap",
    "memtier",
    "pgbench",
    "redis_benchmark",
]

QUERIES_IN_FILE = 100
_HOST = "127.0.0.1"
_NUMBER = r"(\d+(?:\.\d+)?)"


class Result(NamedTuple):
    """What a load tool measured: requests a second and their mean latency, where it says."""

    throughput: float | None
    milliseconds: float | None


class Load(NamedTuple):
    """A load tool, aimed at one server.

    `command` takes the seconds to run for, and `counted` a number of requests and of clients.
    `parse` raises Failure if any request failed.
    """

    tool: str
    package: str | None
    command: Callable[[int], list[str]]
    parse: Callable[[str], Result]
    counted: Callable[[int, int], list[str]] | None = None
    fallback: "Load | None" = None
    # Whether it always has requests under way. Only then can it be run in slices.
    saturates: bool = True
    # How many threads it starts as its clock begins, beside the first.
    threads: int = 0
    # How long it loads each server in a round, unless the user says.
    seconds: int = 1
    # For a tool that no package holds.
    version: Callable[[], str] | None = None

    @property
    def name(self) -> str:
        return os.path.basename(self.tool)

    def is_installed(self) -> bool:
        return is_installed(self.tool)

    @property
    def usable(self) -> "Load":
        """This load, or its fallback if the tool is missing."""
        return self if self.is_installed() else self.fallback or self

    def read(self, output: str) -> Result:
        result = self.parse(output)
        if not all(0 < figure < math.inf for figure in result if figure is not None):
            raise Failure(f"{self.name} had no answer")
        return result


def _figure(pattern: str, output: str) -> float:
    """The number at the `#` in the last match of `pattern`."""
    found = re.findall(pattern.replace("#", _NUMBER), output)
    if not found:
        raise Failure(f"the load tool printed no result (looked for {pattern!r})")
    return float(found[-1])


def _refuse(pattern: str, output: str) -> None:
    if found := re.search(pattern, output):
        raise Failure(f"requests failed ({' '.join(found[0].split())})")


def ab(url: str) -> Load:
    def parse(output: str) -> Result:
        # ab counts a 404 as a completed request.
        _refuse(r"(Failed requests|Non-2xx responses|Write errors): +[1-9]\d*", output)
        return Result(
            _figure(r"Requests per second: +#", output),
            _figure(r"Time per request: +# \[ms\] \(mean\)", output),
        )

    def command(seconds: int) -> list[str]:
        return ["ab", "-q", "-c", "40", "-t", str(seconds), "-n", str(seconds * 500_000), url]

    def counted(requests: int, clients: int) -> list[str]:
        return ["ab", "-q", "-c", str(clients), "-n", str(requests), url]

    return Load("ab", "apache2-utils", command, parse, counted)


def memtier(protocol: str, port: int, fallback: Load) -> Load:
    def parse(output: str) -> Result:
        _refuse(r"handle error response.*|Connection error: .*|connection dropped", output)
        # The columns are requests, hits and misses a second, and then the mean latency.
        return Result(_figure(r"Totals +#", output), _figure(r"Totals(?: +\S+){3} +#", output))

    tool = ["memtier_benchmark", f"--server={_HOST}", f"--port={port}", f"--protocol={protocol}"]

    def command(seconds: int) -> list[str]:
        return [*tool, "--hide-histogram", "--threads=10", f"--test-time={seconds}"]

    def counted(requests: int, clients: int) -> list[str]:
        sizes = ("--threads=1", f"--clients={clients}", f"--requests={requests // clients}")
        return [*tool, "--hide-histogram", *sizes]

    def version() -> str:
        said = subprocess.run([tool[0], "--version"], capture_output=True, errors="replace")
        return " ".join(said.stdout.split()[1:2]).removeprefix("v=")

    load = Load(tool[0], None, command, parse, counted, fallback, version=version)
    # A second holds too few turns of each thread to even out.
    return load._replace(threads=10, seconds=3)


def redis_benchmark(port: int) -> Load:
    def parse(output: str) -> Result:
        _refuse(r"Error.*", output)
        try:
            rows = list(
                csv.DictReader(line for line in output.splitlines() if line.startswith('"'))
            )
            return Result(
                statistics.harmonic_mean([float(row["rps"]) for row in rows]),
                statistics.mean(float(row["avg_latency_ms"]) for row in rows),
            )
        except (ValueError, LookupError, TypeError):
            raise Failure("redis-benchmark printed no result") from None

    def counted(requests: int, clients: int) -> list[str]:
        # With --threads it would round its run time up to 250 ms.
        options = ("-h", _HOST, "-p", str(port), "-c", str(clients), "-t", "set,get", "--csv")
        return ["redis-benchmark", *options, "-n", str(requests // 2)]

    # It takes no time limit.
    return Load("redis-benchmark", "redis-tools", lambda s: counted(s * 10_000, 50), parse, counted)


def memcaslap(port: int) -> Load:
    def parse(output: str) -> Result:
        _refuse(r"(CLIENT|SERVER)_ERROR.*|Couldn't .*", output)
        microseconds = _figure(r"Total Statistics \(\d+ events\)\n.*\n.*\n +Avg: +#", output)
        return Result(_figure(r"Run time: .* TPS: #", output), microseconds / 1000)

    tool = ["memcaslap", "-s", f"{_HOST}:{port}", "-T", "1", "-X", "32"]

    def command(seconds: int) -> list[str]:
        return [*tool, "-c", "40", "-t", f"{seconds}s", "-S", f"{seconds}s"]

    def counted(requests: int, clients: int) -> list[str]:
        return [*tool, "-c", str(clients), "-x", str(requests), "-S", "1s"]

    return Load("memcaslap", "libmemcached-tools", command, parse, counted)


def dnseval(servers_file: str, name: str) -> Load:
    """dnseval, with a file of servers, since it would otherwise ask the system's resolvers."""

    def parse(output: str) -> Result:
        # A dead server gets a latency of 0, and the status 0.
        _refuse(r"%[1-9]\d*", output)
        return Result(None, _figure(rf"{re.escape(_HOST)} +# .* NOERROR", output))

    def command(seconds: int) -> list[str]:
        return ["dnseval", "-f", servers_file, "-c", str(seconds * 200), name]

    return Load("dnseval", "dnsdiag", command, parse, saturates=False)


def dnsperf(queries_file: str) -> Load:
    def parse(output: str) -> Result:
        _refuse(
            r"Queries lost: +[1-9]\d*|Response codes: +(?!NOERROR \d+ \(100\.00%\)\n)\S.*", output
        )
        return Result(
            _figure(r"Queries per second: +#", output),
            _figure(r"Average Latency \(s\): +#", output) * 1000,
        )

    tool = ["dnsperf", "-s", _HOST, "-d", queries_file]

    def command(seconds: int) -> list[str]:
        # One socket. SO_REUSEPORT would share several out among a server's threads by their random
        # ports, and the shares decide its speed.
        return [*tool, "-c", "1", "-q", "40", "-l", str(seconds)]

    def counted(requests: int, clients: int) -> list[str]:
        return [*tool, "-q", str(clients), "-n", str(requests // QUERIES_IN_FILE)]

    return Load("dnsperf", "dnsperf", command, parse, counted)


def pgbench(program: str, connection: str) -> Load:
    def parse(output: str) -> Result:
        _refuse(r"number of failed transactions: [1-9]\d*|aborted.*", output)
        return Result(_figure(r"tps = #", output), _figure(r"latency average = # ms", output))

    def command(seconds: int) -> list[str]:
        # Reads only, so that the disk stays out of it.
        return [program, "-n", "-S", "-c", "10", "-T", str(seconds), connection]

    return Load(program, "postgresql", command, parse)
