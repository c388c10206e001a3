import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from syslace.policy.profile import Origin
from syslace.tracer.recorder import Recorder
from syslace.tracer.strace_lines import Call, Exit, Return, Signal, Superseded, parse_line, unquote

LOG = r"""
10 1.0 [00007f0000000001] execve("/usr/bin/true", ["true"], 0x1 /* 1 var */) = 0
10 1.1 [00007f0000000012] mmap(NULL, 8192, 0x5, 0x812, 3</lib/a\76b.so>, 0x2000) = 0x5000
10 1.2 [0000000000005012] clone3({flags=0x3d0f00, stack=0x1} <unfinished ...>
11 1.3 [0000000000005022] socket(0x2, 0x1, 0) = 0x3
10 1.4 [0000000000005012] <... clone3 resumed> => {parent_tid=[11]}, 88) = 11
10 1.5 [0000000000005032] clone(0x1200011, 0, 0, 0x1, 0) = 0xc
12 1.6 [0000000000005042] chdir("/usr/bin") = 0
12 1.7 [0000000000005052] execve("./cat", ["cat"], 0x1 /* 1 var */) = 0
11 1.8 [0000000000005052] execve("/usr/bin/env", ["env"], 0x1 /* 1 var */ <pid changed to 10 ...>
10 1.9 [0000000000005052] +++ superseded by execve in pid 11 +++
10 2.0 [00007f0000000001] <... execve resumed>) = 0
10 2.1 [00007f0000000012] syscall_0x3e8(0x1) = -1 ENOSYS (Function not implemented)
10 2.2 [????????????????] +++ exited with 0 +++
""".strip().splitlines()


@pytest.mark.parametrize(
    ("body", "event"),
    [
        ("close(0x3) = 0", Call("close", 0x10, "0x3", Return(0))),
        (
            "read(0, 0x1, 0x2) = -1 EAGAIN (Try again)",
            Call("read", 0x10, "0, 0x1, 0x2", Return(-1)),
        ),
        ("pause() = ? ERESTARTNOHAND (To be restarted)", Call("pause", 0x10, "", Return(None))),
        ('chdir("a) = 3") = 0', Call("chdir", 0x10, '"a) = 3"', Return(0))),
        ("wait4(0x1, 0 <unfinished ...>", Call("wait4", 0x10, "0x1, 0", None)),
        ("epoll_wait(0x8, 0x1", Call("epoll_wait", 0x10, "0x8, 0x1", None)),
        ("<... wait4 resumed>)  = 0x21", Return(33)),
        ("--- SIGCHLD {si_signo=17} ---", Signal("SIGCHLD")),
        ("+++ superseded by execve in pid 8 +++", Superseded(8)),
        ("+++ killed by SIGKILL +++", Exit()),
    ],
)
def test_each_form_of_line(body, event):
    line = parse_line(f"7     1.5 [0000000000000010] {body}")
    assert (line.tid, line.time, type(line.event), line.event) == (7, 1.5, type(event), event)


def record(lines):
    recorder = Recorder("/")
    for line in filter(None, map(parse_line, lines)):
        recorder.feed(line)
    return recorder


def test_threads_forks_and_execs_are_followed():
    recorder = record(LOG)
    images = recorder.trace.images
    assert [(os.path.basename(image.program), image.forked) for image in images] == [
        ("true", False),
        ("true", True),
        ("cat", False),
        ("env", False),
    ]
    assert images[0].files == ["/lib/a>b.so"]
    assert ("clone3", "socket", Origin("/lib/a>b.so", 0x2020), 2) in images[0].steps
    assert recorder.trace.unknown_calls == {"syscall_0x3e8"}
    assert list(recorder.tasks) == [12]


@given(st.binary(max_size=40))
def test_unquote_undoes_octal_escapes(data):
    assert os.fsencode(unquote("".join(f"\\{byte:03o}" for byte in data))) == data


@given(st.integers(1, len(LOG) - 1), st.integers(0, 90), st.text('"\\(),<>=x019 ?-', max_size=6))
def test_a_garbled_line_costs_only_what_it_said(index, position, noise):
    lines = list(LOG)
    lines[index] = lines[index][:position] + noise + lines[index][position + 3 :]
    assert record(lines).trace.images[0].program == "/usr/bin/true"
