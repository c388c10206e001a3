"""The shape of the rows that boot a guest. `make vm-test` runs this, on the host.

They use the tests' kernel, whose counts mean nothing, to spare a second build.
"""

import json
import os

from support import SYSLACE, succeed

# The fixtures give each session an empty cache, and the kernels are in this one.
ENVIRONMENT = dict(os.environ)


def rows_of(experiment, folder):
    options = ["--quick", "--guest", "patched", "-o", folder]
    succeed(SYSLACE, "eval", experiment, *options, env=ENVIRONMENT, timeout=900)
    return json.loads((folder / f"{experiment}.json").read_text())["rows"]


def test_seccomp_ebpf_prevents_a_pattern(tmp_path):
    row = rows_of("defenses", tmp_path)[0]
    assert row["seccomp-ebpf_without_rule"] == "happened"
    assert row["seccomp-ebpf_with_rule"] == "prevented"


def test_each_mechanism_is_counted(tmp_path):
    counted = {row["mechanism"] for row in rows_of("micro", tmp_path) if "instructions" in row}
    assert counted == {
        *("no filter", "cBPF list", "cBPF tree", "bitmap", "eBPF in seccomp", "notifier"),
        *("syslace seccomp", "syslace seccomp-ebpf"),
    }


def test_each_hook_is_counted(tmp_path):
    rows = [row for row in rows_of("hooks", tmp_path) if "relative_instructions" in row]
    assert {(row["operation"], row["condition"]) for row in rows} == {
        (operation, hook)
        for operation in ("getppid", "pipe", "eventfd", "io_uring NOP")
        for hook in ("idle BPF LSM", "audit, no rules")
    }
