"""These tests run as root in Debian's stock kernels: see `make vm-test`."""

import socket
import tempfile
from pathlib import Path

import pytest

from support import REPOSITORY


def pytest_sessionstart():
    if socket.gethostname() != "guest":
        pytest.exit("these tests need BPF LSM; run them in the guest: make vm-test", 2)


@pytest.fixture
def tmp_path():
    """Unlike pytest's own, any user can write there."""
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o777)
    return folder


@pytest.fixture(scope="session")
def built():
    """What `prepare` made."""
    return REPOSITORY / "build/guest/stock"
