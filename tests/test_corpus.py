"""Static profiles of real programs accept every call that strace sees them make."""

import os
import shutil
import statistics
from functools import cache

import pytest

from corpus import CORPUS, prepare
from support import SYSLACE, execute, read_log
from syslace.pipeline import generate, save_profile
from syslace.policy.evaluator import Request, Thread, judge
from syslace.policy.profile import VDSO, Origin
from syslace.policy.syscalls import CONSTRAINABLE, NUMBERS
from syslace.tracer.session import trace_command

PAGE = 4096


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    prepare(folder)
    return folder


@pytest.fixture(scope="module")
def profile_of(files):
    return cache(lambda name: generate(files / CORPUS[name].command[0], execs=CORPUS[name].execs))


@pytest.fixture
def workplace(files, tmp_path, monkeypatch):
    """A fresh copy of the data, in which the compiled programs are links to the analyzed ones."""

    def copy(source, target):
        (os.symlink if os.access(source, os.X_OK) else shutil.copy)(source, target)

    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work", copy_function=copy))


def accepts(program, step, mapped):
    phase = program.phases["main"]
    arguments = [0] * 6
    if step.argument is not None:
        arguments[CONSTRAINABLE[step.call][0]] = step.argument
    origins = [step.origin]
    if isinstance(step.origin, int):
        # strace does not show what the kernel itself mapped: the program, its loader and the vDSO.
        listed = phase.calls[step.call].origins if step.call in phase.calls else ()
        origins = [
            o for o in listed if o.file not in mapped and (o.offset - step.origin) % PAGE == 0
        ]
        origins.append(Origin(VDSO, 0))
    requests = (Request(NUMBERS[step.call], origin, tuple(arguments)) for origin in origins)
    thread = Thread(previous=step.previous, handlers=1)
    return any(not judge(phase, request, thread).is_violation for request in requests)


@pytest.mark.parametrize("name", CORPUS)
def test_no_call_is_missed(name, profile_of, workplace, network, caplog):
    programs = {program.path: program for program in profile_of(name).programs}
    caplog.clear()
    _nsenter, *images = trace_command([*network.prefix, *CORPUS[name].command]).images
    assert caplog.messages == []
    assert {step.call for image in images for step in image.steps} >= {
        "exit_group",
        *CORPUS[name].makes,
    }
    mapped = {path for image in images for path in image.files}
    misses = {
        (image.program, step)
        for image in images
        for step in image.steps
        if not accepts(programs[image.program], step, mapped)
    }
    assert misses == set()


@pytest.mark.parametrize("name", CORPUS)
def test_it_runs_under_that_profile(name, profile_of, workplace, network, backend):
    save_profile(profile_of(name), "../profile.json")
    run = [SYSLACE, "run", "../profile.json", "--backend", backend, "--log", "../log"]
    result = execute(*network.prefix, *run, "--", *CORPUS[name].command)
    assert (result.returncode, read_log("../log")) == (0, []), result.stderr


def test_soundness_is_not_bought_by_allowing_everything(profile_of):
    sizes = {name: len(profile_of(name).programs[0].phases["main"].calls) for name in CORPUS}
    print(*(f"{name:12} {CORPUS[name].kind:22} {size}" for name, size in sizes.items()), sep="\n")
    print("median", statistics.median(sizes.values()))
    assert statistics.median(sizes.values()) <= 120
    assert sizes["cat"] <= 65
