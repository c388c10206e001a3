"""Whole-file writes that leave the old file as it was when they fail."""

import contextlib
import os
import re
import stat
from collections.abc import Iterable
from pathlib import Path

from syslace.policy.errors import SyslaceError

__all__ = ["check_writable", "write_atomically"]


def check_writable(path: str, inputs: Iterable[str] = ()) -> None:
    """Refuse a hopeless destination before the work that would fill it."""
    target = Path(os.path.realpath(path))
    if str(target) in map(os.path.realpath, inputs):
        raise SyslaceError(f"cannot write {path}: it is one of the inputs; pick another name")
    if os.path.isdir(target):
        raise SyslaceError(f"cannot write {path}: it is a folder; name a file")
    if not _is_stream(path) and not os.access(target.parent, os.W_OK | os.X_OK):
        raise SyslaceError(f"cannot write {path}: its folder is missing or read-only; pick another")


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    try:
        if _is_stream(path):
            with open(path, "ab") as stream:
                stream.write(data)
        else:
            _replace(Path(os.path.realpath(path)), data)
    except OSError as error:
        raise SyslaceError(f"cannot write {path}: {error.strerror}; pick another place") from None


def _is_stream(path: str | os.PathLike[str]) -> bool:
    # A rename would destroy a FIFO, and all that came before in a file behind /dev/stdout.
    is_descriptor = re.match(r"/dev/(stdout$|stderr$|fd/)|/proc/\w+/fd/", os.fspath(path))
    return bool(is_descriptor) or (os.path.exists(path) and not os.path.isfile(path))


def _replace(target: Path, data: bytes) -> None:
    draft = target.with_name(f".syslace-{os.urandom(6).hex()}")
    try:
        with open(draft, "xb") as stream:
            # A service must still be able to read its profile after root has refreshed it.
            with contextlib.suppress(OSError):
                old = target.stat()
                os.fchmod(stream.fileno(), stat.S_IMODE(old.st_mode))
                os.fchown(stream.fileno(), old.st_uid, old.st_gid)
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
