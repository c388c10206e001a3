"""These tests run in the guest, as root: see `make vm-test`."""

import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from guest import CHECKOUT, run

# lockdep, RCU, KASAN and might_sleep() all start their reports with one of these.
REPORT = re.compile(r"\b(BUG:|WARNING:|INFO:|Oops|Call Trace:)")


def pytest_sessionstart():
    if not Path("/run/kernel/selftests").is_dir():
        pytest.exit("these tests change kernel settings; run them in the guest: make vm-test", 2)


@pytest.fixture(autouse=True)
def no_kernel_report():
    yield
    # Clearing the log pins a report on one test. The first test answers for the boot too.
    log = run("dmesg", "--read-clear", check=True).stdout
    assert not REPORT.search(log), log


@pytest.fixture(scope="session")
def built():
    """The examples and test programs, where any user can reach them."""
    folder = Path(tempfile.mkdtemp())
    shutil.copytree(CHECKOUT / "build/guest", folder, dirs_exist_ok=True)
    for path in (folder, *folder.iterdir()):
        os.chmod(path, 0o755)
    return folder
