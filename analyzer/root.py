"""The file tree that a program will see: this machine's, or an unpacked image's."""

import os

from syslace.policy.errors import SyslaceError

__all__ = ["Root"]

_MAX_LINKS = 40
_MAX_SETTINGS_BYTES = 16 << 20


class Root:
    """Paths are written as the program sees them, and none leads out of the tree."""

    def __init__(self, folder: str | None = None) -> None:
        if folder is not None and not os.path.isdir(folder):
            raise SyslaceError(f"{folder} is not a folder; give --root an unpacked image")
        self._as_given = os.path.abspath(folder or "/")
        self.folder = None if folder is None else os.path.realpath(folder)

    def resolve(self, path: str) -> str:
        """The absolute path with every symbolic link followed."""
        if "\0" in path:
            return "/\0"
        if self.folder is None:
            return os.path.realpath(path)
        done: list[str] = []
        pending = path.split("/")[::-1]
        links = 0
        while pending:
            part = pending.pop()
            if part == "..":
                del done[-1:]
            elif part not in ("", "."):
                here = os.path.join(self.folder, *done, part)
                if not os.path.islink(here):
                    done.append(part)
                    continue
                links += 1
                if links > _MAX_LINKS:
                    raise SyslaceError(f"{path} is a loop of symbolic links; mend the image")
                target = os.readlink(here)
                if target.startswith("/"):
                    done = []
                pending += target.split("/")[::-1]
        return "/" + "/".join(done)

    def from_user(self, path: str) -> str:
        """Users name a file of an image from inside it, or by where it lies on this machine."""
        inside = os.path.join("/", path)
        if self.folder is None or self.is_file(inside):
            return inside
        for folder in (self.folder, self._as_given):
            if os.path.abspath(path).startswith(folder + "/"):
                return os.path.abspath(path).removeprefix(folder)
        return inside

    def on_host(self, path: str) -> str:
        return (self.folder or "") + self.resolve(path)

    def is_file(self, path: str) -> bool:
        return os.path.isfile(self.on_host(path))

    def read(self, path: str, limit: int = _MAX_SETTINGS_BYTES) -> bytes:
        """The start of an optional file, or nothing."""
        if not self.is_file(path):
            return b""
        try:
            with open(self.on_host(path), "rb") as stream:
                return stream.read(limit)
        except OSError:
            return b""

    def shared_objects_in(self, folder: str) -> list[str]:
        try:
            names = sorted(os.listdir(self.on_host(folder)))
        except (OSError, ValueError):
            return []
        paths = (f"{folder}/{name}" for name in names if name.endswith(".so"))
        return [path for path in paths if self.is_file(path)]
