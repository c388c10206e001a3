"""Keeps results between runs. A missing, damaged or read-only cache only costs time."""

import contextlib
import hashlib
import marshal
import os
import stat
import sys
import time
from functools import cache
from pathlib import Path
from typing import Any

from syslace.policy.errors import SyslaceError
from syslace.policy.storage import write_atomically

__all__ = ["fetch", "store"]

_CHECKSUM_BYTES = 32
_KEPT_SECONDS = 30 * 24 * 3600
# The packages whose code decides what is stored, by their place beside this one.
_PACKAGES = ("analyzer", "pipeline", "policy")


def fetch(key: str) -> Any:
    """What this version of syslace stored under `key`, or None."""
    folder, name = _folder(), _name(key)
    with contextlib.suppress(OSError):
        if folder is not None and (folder / name).is_file():
            stored = (folder / name).read_bytes()
            checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
            if _checksum(name, payload) == checksum:
                return marshal.loads(payload)
    return None


def store(key: str, value: Any) -> None:
    folder, name, payload = _folder(), _name(key), marshal.dumps(value)
    if folder is not None:
        with contextlib.suppress(SyslaceError):
            write_atomically(folder / name, _checksum(name, payload) + payload)
        _drop_old_entries(folder)


def _name(key: str) -> str:
    return hashlib.sha256(_version() + key.encode(errors="surrogatepass")).hexdigest()


def _checksum(name: str, payload: bytes) -> bytes:
    digest = hashlib.sha256(name.encode())
    digest.update(payload)
    return digest.digest()


def _folder() -> Path | None:
    base = os.environ.get("XDG_CACHE_HOME", "")
    folder = Path(base if os.path.isabs(base) else os.path.expanduser("~/.cache"), "syslace")
    # A user with no home leaves the tilde as it is.
    if not folder.is_absolute():
        return None
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError:
        return None
    # Whoever can write the cache decides the policy, and sudo may keep another user's HOME.
    is_shared = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return folder if status.st_uid == os.geteuid() and not is_shared else None


@cache
def _drop_old_entries(folder: Path) -> None:
    """Upgrades leave entries that nothing asks for again, and a killed run leaves its draft."""
    with contextlib.suppress(OSError):
        for entry in folder.iterdir():
            with contextlib.suppress(OSError):
                if entry.stat().st_mtime < time.time() - _KEPT_SECONDS:
                    entry.unlink()


@cache
def _version() -> bytes:
    digest = hashlib.sha256(sys.version.encode())
    for package in _PACKAGES:
        for source in sorted((Path(__file__).parents[1] / package).iterdir()):
            if source.suffix in (".py", ".so", ".txt"):
                digest.update(source.read_bytes())
    return digest.digest()
