import os
import shutil
import tempfile
from functools import cache
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from support import Network, compile_program, generate, machine

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=50,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# In a checkout, each start of syslace would otherwise compile its sources again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

# Files go to the workers in order, so one that started last would hold up the end.
SLOWEST = ("test_servers", "test_eval", "test_awkward_programs", "test_corpus", "test_install")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.stem not in SLOWEST)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("SYSLACE_FORBID_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"skipped, and SYSLACE_FORBID_SKIPS is set: {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """One for all the workers of a run, so that no library is decoded twice."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "shared-cache"
    folder.mkdir(exist_ok=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder))
        yield


@pytest.fixture(params=["seccomp", "ebpf"])
def backend(request):
    if request.param == "ebpf":
        machine.require_ebpf()
    return request.param


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    """Compiles a source of tests/programs once, and gives it with its static profile."""

    @cache
    def build(source, *flags, compiler=None):
        folder = tmp_path_factory.mktemp("program")
        binary = compile_program(source, folder, *flags, compiler=compiler)
        return binary, generate(binary, binary.with_suffix(".json"))

    return build


@pytest.fixture(scope="module")
def network():
    with Network() as private:
        yield private


@pytest.fixture(scope="module")
def open_folder():
    """A folder that other users can enter, which pytest's own are not."""
    folder = Path(tempfile.mkdtemp(prefix="syslace-test-"))
    folder.chmod(0o755)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def in_library_folder(tmp_path, monkeypatch):
    """The test runs in an empty folder, which the loader searches."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
