"""A write loses nothing that was there."""

import os

import pytest

from support import machine
from syslace.policy.errors import SyslaceError
from syslace.policy.storage import write_atomically


@pytest.fixture
def target(tmp_path):
    (tmp_path / "profile.json").write_text("old")
    return tmp_path / "profile.json"


def test_a_failed_write_keeps_the_old_file(target, monkeypatch):
    def disk_full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(SyslaceError, match="No space left"):
        write_atomically(target, b"new")
    assert [path.read_text() for path in target.parent.iterdir()] == ["old"]


def test_a_file_keeps_its_owner_and_mode(target):
    machine.require_root()
    os.chown(target, 1234, 5678)
    target.chmod(0o640)
    write_atomically(target, b"new")
    now = target.stat()
    assert (target.read_text(), now.st_uid, now.st_gid, now.st_mode) == (
        "new",
        1234,
        5678,
        0o100640,
    )


def test_a_file_behind_a_descriptor_is_added_to(target):
    with open(target, "a") as stream:
        write_atomically(f"/dev/fd/{stream.fileno()}", b", new")
    assert target.read_text() == "old, new"
