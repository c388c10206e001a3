"""These tests run as root in Debian's stock kernels: see `make vm-test`."""

import shutil
import socket
import tempfile
from pathlib import Path

import pytest

from support import REPOSITORY
from syslace.runtime import launch

PREPARED = REPOSITORY / "build/guest/stock"


def pytest_sessionstart():
    if socket.gethostname() != "guest":
        pytest.exit("these tests need BPF LSM; run them in the guest: make vm-test", 2)


@pytest.fixture
def tmp_path():
    """Unlike pytest's own, any user can write there."""
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o777)
    return folder


@pytest.fixture(scope="session", autouse=True)
def built():
    """What `prepare` made, and the supervisors, where any user can reach them."""
    folder = Path(tempfile.mkdtemp())
    for source in (PREPARED, launch._NATIVE):
        shutil.copytree(source, folder, dirs_exist_ok=True)
    for path in (folder, *folder.iterdir()):
        path.chmod(0o755)
    profile = folder / "ruled.json"
    profile.write_text(profile.read_text().replace(str(PREPARED), str(folder)))
    launch._NATIVE = folder
    return folder
