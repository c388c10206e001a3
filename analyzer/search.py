"""Finds a program's libraries as its dynamic loader would, without running anything."""

import contextlib
import os
import re
import struct
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from syslace.analyzer.elf import ElfFile, ForeignFile
from syslace.analyzer.linkage import Linkage
from syslace.analyzer.root import Root
from syslace.policy.errors import SyslaceError

__all__ = ["Library", "Search"]

_GLIBC_FOLDERS = (
    "/lib/x86_64-linux-gnu",
    "/usr/lib/x86_64-linux-gnu",
    "/lib64",
    "/usr/lib64",
    "/lib",
    "/usr/lib",
)
_MUSL_FOLDERS = "/lib:/usr/local/lib:/usr/lib"
_PART_OF_MUSL = re.compile(r"lib(c|pthread|rt|m|dl|util|xnet)\.")
_HWCAPS = ("x86-64-v4", "x86-64-v3", "x86-64-v2")
_CACHE_MAGIC = b"glibc-ld.so.cache1.1"
_CACHE_X86_64 = 0x303


@dataclass(frozen=True, eq=False)
class Library:
    """A loaded file. `folder` is its $ORIGIN, and `parent` the file that asked for it."""

    linkage: Linkage
    folder: str
    parent: "Library | None"

    @property
    def path(self) -> str:
        return self.linkage.elf.path


class Search:
    """`startup` lists the executable, then its libraries in the order of symbol look-up."""

    def __init__(self, binary: str, root: Root, seen: Iterable[str] = ()) -> None:
        """`seen` are files that a run loaded, perhaps through settings that we cannot see."""
        self.root = root
        self.seen = dict(_name_libraries(seen, root))
        # This machine's environment says nothing about an image.
        self._environment = os.environ if root.folder is None else {}
        elf = ElfFile(binary, root)
        self.executable = Library(Linkage(elf), os.path.dirname(elf.path), None)
        self._by_name = {elf.path: self.executable}
        self._loaded: set[Library] = set()
        self._is_musl = "ld-musl" in (elf.interpreter or "")
        self.interpreter: Library | None = None
        if elf.interpreter is not None:
            self.interpreter = self._require(elf.interpreter, self.executable)
        self.startup = self._with_needs([self.executable, *self._preloads()])
        self.startup += self._with_needs([self.interpreter] if self.interpreter else [])

    def load(self, name: str, parent: Library) -> tuple[Library, list[Library]]:
        """What dlopen(name) gives, and the files that it newly maps."""
        library = self._require(name, parent)
        return library, self._with_needs([library])

    def peek(self, name: str, parent: Library) -> list[Library]:
        """The files that dlopen(name) would newly map. Empty if it would fail."""
        with contextlib.suppress(SyslaceError):
            return self._unloaded([self._require(name, parent)])
        return []

    def auditors(self) -> list[str]:
        """The audit libraries that glibc's loader brings in before anything else."""
        lists = [self._environment.get("LD_AUDIT", ""), *self.executable.linkage.auditors]
        is_glibc = self.interpreter is not None and not self._is_musl
        return [name for name in ":".join(lists).split(":") if name and is_glibc]

    def is_system_library(self, path: str) -> bool:
        """Whether one of the `seen` files is where the loader looks with no help from a program."""
        return path in map(self.root.resolve, self._in_system(self.seen[path]))

    def tuned_builds(self, library: Library) -> list[str]:
        """Builds of the library that the loader prefers on newer processors."""
        names = {os.path.basename(library.path), library.linkage.soname or ""} - {""}
        paths = (f"{library.folder}/glibc-hwcaps/{cpu}/{name}" for cpu in _HWCAPS for name in names)
        return sorted(filter(self.root.is_file, paths))

    def _with_needs(self, libraries: list[Library]) -> list[Library]:
        added = self._unloaded(libraries)
        self._loaded.update(added)
        return added

    def _unloaded(self, libraries: list[Library]) -> list[Library]:
        added: dict[Library, None] = {}
        queue = deque(libraries)
        while queue:
            library = queue.popleft()
            if library not in self._loaded and library not in added:
                added[library] = None
                queue.extend(self._require(name, library) for name in library.linkage.needed)
        return list(added)

    def _preloads(self) -> list[Library]:
        if self.interpreter is None:
            return []
        listed = os.fsdecode(self.root.read("/etc/ld.so.preload"))
        names = f"{self._environment.get('LD_PRELOAD', '')} {listed}".replace(":", " ").split()
        return [found for name in names if (found := self._find(name, self.executable))]

    def _require(self, name: str, parent: Library) -> Library:
        library = self._find(name, parent)
        if library is None:
            raise SyslaceError(
                f"{parent.path} needs the library {name[:256]}, which was not found; "
                "install it, or put its folder in LD_LIBRARY_PATH"
            )
        return library

    def _find(self, name: str, parent: Library) -> Library | None:
        if self._is_musl and _PART_OF_MUSL.match(name):
            return self.interpreter
        if name in self._by_name:
            return self._by_name[name]
        for path in filter(self.root.is_file, self._candidates(name, parent)):
            library = self._by_name.get(self.root.resolve(path))
            if library is None:
                try:
                    linkage = Linkage(ElfFile(path, self.root))
                except ForeignFile:
                    continue
                library = Library(linkage, os.path.dirname(path) or ".", parent)
            for alias in (library.path, library.linkage.soname, None if "/" in name else name):
                if alias:
                    self._by_name.setdefault(alias, library)
            return library
        return None

    def _candidates(self, name: str, parent: Library) -> Iterator[str]:
        if "/" in name:
            yield from self._expand(name, parent)
            return
        yield from (path for path, soname in self.seen.items() if soname == name)
        own, inherited = parent.linkage.runpath, []
        ancestor: Library | None = parent
        while ancestor is not None and (own is None or self._is_musl):
            linkage = ancestor.linkage
            rpath = linkage.rpath or (linkage.runpath if self._is_musl else None)
            inherited += self._folders(rpath, ancestor)
            ancestor = ancestor.parent
        from_user = self._folders(self._environment.get("LD_LIBRARY_PATH"), self.executable)
        if self._is_musl:
            folders = [*from_user, *inherited]
        else:
            folders = [*inherited, *from_user, *self._folders(own, parent)]
        yield from (f"{folder}/{name}" for folder in folders)
        yield from self._in_system(name)

    def _in_system(self, name: str) -> Iterator[str]:
        if self._is_musl:
            system = os.fsdecode(self.root.read("/etc/ld-musl-x86_64.path")) or _MUSL_FOLDERS
            yield from (f"{folder}/{name}" for folder in system.replace(":", "\n").split())
        else:
            yield from self._cache.get(name, ())
            yield from (f"{folder}/{name}" for folder in _GLIBC_FOLDERS)

    def _folders(self, listed: str | None, owner: Library) -> list[str]:
        parts = re.split("[:;]", listed) if listed else []
        return [folder for part in parts for folder in self._expand(part or ".", owner)]

    def _expand(self, path: str, owner: Library) -> list[str]:
        def substitute(text: str, variable: str, value: str) -> str:
            return text.replace(f"${{{variable}}}", value).replace(f"${variable}", value)

        path = substitute(substitute(path, "PLATFORM", "x86_64"), "ORIGIN", owner.folder)
        choices = (substitute(path, "LIB", lib) for lib in ("lib/x86_64-linux-gnu", "lib64", "lib"))
        return list(dict.fromkeys(choices))

    @cached_property
    def _cache(self) -> dict[str, list[str]]:
        return _parse_loader_cache(self.root.read("/etc/ld.so.cache"))


def _name_libraries(paths: Iterable[str], root: Root) -> Iterator[tuple[str, str]]:
    for path in paths:
        # A program also maps generated code, and files that it has since deleted.
        with contextlib.suppress(SyslaceError):
            yield path, Linkage(ElfFile(path, root)).soname or os.path.basename(path)


def _parse_loader_cache(data: bytes) -> dict[str, list[str]]:
    start = data.find(_CACHE_MAGIC)
    if start < 0 or start + 48 > len(data):
        return {}
    data = data[start:]
    count = min(struct.unpack_from("<I", data, 20)[0], (len(data) - 48) // 24)

    def string(at: int) -> str:
        return os.fsdecode(data[at : at + 512].partition(b"\0")[0])

    paths: dict[str, list[str]] = {}
    for flags, name, path, hwcaps in struct.iter_unpack("<III4xQ", data[48 : 48 + 24 * count]):
        if flags == _CACHE_X86_64 and not hwcaps:
            paths.setdefault(string(name), []).append(string(path))
    return paths
