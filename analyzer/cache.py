"""Keeps each file's sweep between runs. A missing, damaged or read-only cache only costs time."""

import contextlib
import hashlib
import marshal
import os
import sys
from array import array
from functools import cache
from pathlib import Path

from syslace.analyzer.code import Code
from syslace.analyzer.ffi import LIBRARY_PATH
from syslace.analyzer.linkage import Linkage
from syslace.analyzer.sweep import sweep
from syslace.policy.errors import SyslaceError
from syslace.policy.storage import write_atomically

__all__ = ["cached_sweep"]

_CHECKSUM_BYTES = 32


def cached_sweep(linkage: Linkage) -> Code:
    folder = _folder()
    if folder is None:
        return sweep(linkage)
    # By content, since a patched or stripped copy keeps its build ID.
    entry = folder / f"{linkage.elf.digest}-{_analyzer_version()}"
    with contextlib.suppress(OSError):
        stored = entry.read_bytes()
        checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() == checksum:
            return Code(*(array(*field) for field in marshal.loads(payload)))
    code = sweep(linkage)
    payload = marshal.dumps([(field.typecode, field.tobytes()) for field in code])
    with contextlib.suppress(SyslaceError):
        write_atomically(entry, hashlib.sha256(payload).digest() + payload)
    return code


def _folder() -> Path | None:
    base = os.environ.get("XDG_CACHE_HOME", "")
    folder = Path(base if os.path.isabs(base) else os.path.expanduser("~/.cache"), "syslace")
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Whoever can write the cache decides the policy, and sudo may keep another user's HOME.
        return folder if folder.stat().st_uid == os.geteuid() else None
    except OSError:
        return None


@cache
def _analyzer_version() -> str:
    digest = hashlib.sha256(sys.version.encode())
    for source in [*sorted(Path(__file__).parent.glob("*.py")), LIBRARY_PATH]:
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]
