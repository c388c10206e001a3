"""The tests in these folders run in a guest, as root: see `make vm-test`."""

import socket
import tempfile
from pathlib import Path

import pytest


def pytest_configure():
    if socket.gethostname() != "guest":
        pytest.exit("these tests change kernel settings; run them in the guest: make vm-test", 2)


@pytest.fixture
def tmp_path():
    """Unlike pytest's own, any user can write there."""
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o777)
    return folder
