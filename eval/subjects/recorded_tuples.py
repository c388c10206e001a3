"""The policy of the paper's section 7.3.3, which allows the arguments that strace recorded."""

import ctypes
import os
import re
import struct
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from syslace.eval.harness.compiled import compile_filter
from syslace.eval.results.failure import Failure
from syslace.policy.arch import host_architecture
from syslace.runtime.host.kernel_calls import make_bpf_call, make_call

__all__ = [
    "CACHED",
    "IN_SEQUENCE",
    "STRACE",
    "Counts",
    "Tuples",
    "compile_tuples",
    "read_counts",
    "recorded_tuples",
]

IN_SEQUENCE, CACHED = "tuples in sequence", "tuples behind a cache"
# Followed by the log's name, and the command.
STRACE = ("strace", "-f", "-qq", "-e", "raw=all", "-e", "signal=none", "-o")
_CALL = re.compile(r"\d+ +(\w+)\(((?:0x[0-9a-f]+|0|, )*)(?:\)| <unfinished)")
# Where a position-independent program has its data. No filter can usefully compare an address.
_ADDRESSES = range(1 << 32, 1 << 47)
_MAP_LOOKUP_ELEM, _MAP_GET_FD_BY_ID, _MAP_GET_NEXT_ID = 1, 14, 12

# By call, its tuples in the order of their first use. Each gives the value by argument.
Tuples = Mapping[str, list[dict[int, int]]]


class Counts(NamedTuple):
    """The counters of draco.bpf.c."""

    compared: int
    unrecorded: int


def recorded_tuples(log: Iterable[str]) -> Tuples:
    """The tuples in a log of STRACE, less the arguments that ever held an address."""
    calls: dict[str, dict[tuple[int, ...], None]] = {}
    for found in filter(None, map(_CALL.match, log)):
        values = tuple(int(word, 16) for word in found[2].split(", ") if word)
        calls.setdefault(found[1], {})[values] = None
    tuples = {}
    for name, seen in calls.items():
        addresses = {at for values in seen for at, v in enumerate(values) if v in _ADDRESSES}
        kept = (tuple(item for item in enumerate(v) if item[0] not in addresses) for v in seen)
        tuples[name] = list(map(dict, dict.fromkeys(kept)))
    return tuples


def compile_tuples(tuples: Tuples, output: Path, with_cache: bool) -> None:
    numbers, tests, keys = host_architecture().numbers, [], []
    for name in sorted(tuples.keys() & numbers.keys()):
        matches = (
            " && ".join(f"ARG({at}) == {value}UL" for at, value in each.items()) or "true"
            for each in tuples[name]
        )
        tests += [f"case {numbers[name]}:", *(f"if ({m}) return true;" for m in matches), "break;"]
        copies = (f"key.args[{at}] = ARG({at});" for at in tuples[name][0])
        keys += [f"case {numbers[name]}:", *copies, "break;"]
    header = output.with_suffix(".h")
    header.write_text(f"#define TUPLES {' '.join(tests)}\n#define KEYS {' '.join(keys)}\n")
    compile_filter("draco", output, "-include", str(header), *["-DCACHE"] * with_cache)


def read_counts() -> Counts:
    """The counters of the newest such filter. This is for a guest, where no other BPF runs."""
    # They are in the object's last map, since libbpf makes that of the variables last.
    newest = 0
    while True:
        request = ctypes.create_string_buffer(struct.pack("<II", newest, 0))
        if make_call("bpf", _MAP_GET_NEXT_ID, ctypes.addressof(request), 8) < 0:
            break
        newest = struct.unpack_from("<II", request)[1]
    if (descriptor := make_bpf_call(_MAP_GET_FD_BY_ID, struct.pack("<I", newest))) < 0:
        raise Failure(f"cannot open the filter's counters: {os.strerror(-descriptor)}")
    key, value = ctypes.c_uint32(0), (ctypes.c_uint64 * 2)()
    lookup = struct.pack("<I4xQQ", descriptor, *map(ctypes.addressof, (key, value)))
    make_bpf_call(_MAP_LOOKUP_ELEM, lookup)
    os.close(descriptor)
    return Counts(*value)
