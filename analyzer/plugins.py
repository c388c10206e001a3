"""Adds the code that a program loads, or looks up by name, while it runs."""

import os
import re
from collections.abc import Iterable

from syslace.analyzer.elf import ElfFile
from syslace.analyzer.linkage import Linkage
from syslace.analyzer.linked import Module, Target
from syslace.analyzer.search import Library, Search
from syslace.analyzer.values import Finding, Values
from syslace.analyzer.x86_effects import CALL_ARGUMENTS
from syslace.policy.errors import SyslaceError

__all__ = ["Plugins"]

# Function to the index of the argument that holds the name.
_OPENERS = {"dlopen": 0, "dlmopen": 1}
_FINDERS = {"dlsym": 1, "dlvsym": 1}
_ONLY_IN_MESSAGES = {*_OPENERS, *_FINDERS, "main"}
_NSS_SETTINGS = "/etc/nsswitch.conf"
_NSS_DEFAULTS = ("files", "dns")
_GCONV_ENTRY = "gconv_init"
_PROVIDER_ENTRY = "OSSL_provider_init"
_IDENTIFIER = re.compile(rb"\0([A-Za-z_]\w+)(?=\0)")
_LIBRARY_NAME = re.compile(r"lib[\w.+-]+\.so(\.\d+)*")


class Plugins:
    """`blind_loads` are the calls of dlopen whose file is not known; `blind_lookups`, of dlsym."""

    def __init__(self, search: Search, values: Values) -> None:
        self._search, self._values = search, values
        self._reach, self._linked = values.reach, values.linked
        self._done: set[object] = set()
        self._wanted: set[str] = set()
        self.blind_loads: set[int] = set()
        self.blind_lookups: set[int] = set()
        self.uses_nss = False
        self.uses_gconv = False
        self.provider_hosts: set[Module] = set()

    def add(self, name: str, parent: Module) -> None:
        """Load a plug-in, any of whose exports may then be called."""
        self._enter(*self._search.load(name, parent.library))

    def _enter(self, library: Library, mapped: list[Library]) -> None:
        added = self._linked.add(mapped)
        for module in added:
            self._reach.enter(module, at_startup=False)
        module = next(module for module in self._linked.modules if module.library is library)
        # The executable can be opened too, but then its names are looked up one by one.
        if (
            module is not self._linked.executable
            and not module.is_c_library
            and self._is_new(module)
        ):
            exports = (symbol for group in module.linkage.exports.values() for symbol in group)
            self._reach.take(Target(module, symbol.address) for symbol in exports)
        self.add_tuned_builds(added)

    def add_tuned_builds(self, modules: Iterable[Module]) -> None:
        for module in list(modules):
            self._try_each(self._search.tuned_builds(module.library), module)

    def settle(self) -> None:
        """Each plug-in may make another loader reachable, so go on until nothing is new."""
        known = -1
        while known != len(self._done):
            known = len(self._done)
            self._reach.settle()
            openers, finders = self._follow_dlopen(), self._follow_dlsym()
            for module in list(self._linked.modules):
                is_platform = self._is_platform(module)
                if is_platform or module in openers:
                    self._follow_strings(module, is_platform)
                if module in finders:
                    self._follow_names(module)
        self._reach.settle()

    def _is_new(self, key: object) -> bool:
        fresh = key not in self._done
        self._done.add(key)
        return fresh

    def _is_platform(self, module: Module) -> bool:
        """The C library and the loader have their own private dlopen and dlsym."""
        is_static = module is self._linked.executable and self._search.interpreter is None
        return is_static or module.is_c_library or "_rtld_global" in module.linkage.exports

    def _names_passed_to(
        self, functions: dict[str, int], blind: set[int]
    ) -> list[tuple[str, Finding]]:
        blind.clear()
        names = []
        for function, index in functions.items():
            for entry in {target.block for target in self._linked.definitions(function)}:
                if entry is None or not self._reach.blocks[entry]:
                    continue
                for finding in self._values.at_entry(entry, CALL_ARGUMENTS[index]):
                    if name := _string_of(finding):
                        names.append((name, finding))
                    elif finding.value != 0:
                        blind.add(finding.witness)
        return sorted(names, key=lambda pair: (pair[0], pair[1].witness))

    def _follow_dlopen(self) -> set[Module]:
        for name, finding in self._names_passed_to(_OPENERS, self.blind_loads):
            self._try_each([name], finding.module)
            if "/" in name and name[0] not in "/$" and not self._search.root.is_file(name):
                # It depends on the folder that the program runs in.
                self.blind_loads.add(finding.witness)
        return set(map(self._linked.module_of, self.blind_loads))

    def _follow_dlsym(self) -> set[Module]:
        self._look_up(name for name, _ in self._names_passed_to(_FINDERS, self.blind_lookups))
        return set(map(self._linked.module_of, self.blind_lookups))

    def _follow_strings(self, module: Module, is_platform: bool) -> None:
        """Where a name is not a plain argument, the strings in reachable code give it away."""
        strings = self._reach.strings(module)
        self._try_each(sorted(filter(_LIBRARY_NAME.fullmatch, strings)), module)
        is_loader = module.library is self._search.interpreter
        if is_loader or (is_platform and not module.is_c_library):
            self._look_up(strings - _ONLY_IN_MESSAGES)
        if _NSS_SETTINGS in strings and is_platform:
            self.uses_nss = True
            services = nss_services(self._search.root.read(_NSS_SETTINGS))
            self._try_each([f"libnss_{service}.so.2" for service in services], module)
        if _GCONV_ENTRY in strings and is_platform:
            self.uses_gconv = True
            for path in self._files_in(strings, "/gconv"):
                self._add_converter(path, module)
        if _PROVIDER_ENTRY in strings:
            self.provider_hosts.add(module)
            self._try_each(self._files_in(strings, "/ossl-modules"), module)

    def _follow_names(self, module: Module) -> None:
        """A name for dlsym may come from any table in the file, or be built for its own exports."""
        if self._is_new(("names", module)):
            self._wanted |= _identifiers_in(module.elf)
            if module is self._linked.executable:
                self._wanted |= module.linkage.exports.keys()
        # The linker stores a string that ends another only once.
        strings = self._reach.strings(module)
        self._look_up(self._wanted.union(strings) - _ONLY_IN_MESSAGES)

    def _files_in(self, strings: set[str], ending: str) -> list[str]:
        folders = sorted(text for text in strings if text.startswith("/") and text.endswith(ending))
        return [path for folder in folders for path in self._search.root.shared_objects_in(folder)]

    def _try_each(self, names: Iterable[str], parent: Module) -> None:
        for name in names:
            if self._is_new((name, parent)):
                try:
                    found = self._search.load(name, parent.library)
                except SyslaceError:
                    # It is missing or no library, so dlopen fails on it too.
                    continue
                self._enter(*found)

    def _look_up(self, names: Iterable[str]) -> None:
        for name in sorted(self._linked.exporters.keys() & names):
            self._reach.take(filter(self._is_new, self._linked.definitions(name)))

    def _add_converter(self, path: str, parent: Module) -> None:
        """There are hundreds, nearly all tables, so only what they import is followed."""
        if not self._is_new(path):
            return
        if not parent.is_c_library:
            self._try_each(["libc.so.6"], parent)
        for symbol in Linkage(ElfFile(path, self._search.root)).symbols:
            if not symbol.defined and self._is_new((symbol.name, symbol.version)):
                self._reach.take(self._linked.bind(symbol))


def nss_services(settings: bytes) -> list[str]:
    text = re.sub(r"#.*|\[.*?\]", " ", os.fsdecode(settings))
    listed = (word for line in text.splitlines() for word in line.partition(":")[2].split())
    return sorted({*_NSS_DEFAULTS, *(word for word in listed if "/" not in word)})


def _identifiers_in(elf: ElfFile) -> set[str]:
    sections = filter(None, map(elf.section, (".rodata", ".data", ".data.rel.ro")))
    data = b"\0".join(elf.read(section.address, section.size) for section in sections)
    return set(b" ".join(_IDENTIFIER.findall(b"\0" + data + b"\0")).decode().split())


def _string_of(finding: Finding) -> str:
    if isinstance(finding.value, Target):
        return finding.value.module.elf.constant_string(finding.value.address)
    elf = finding.module.elf
    return elf.constant_string(finding.value) if finding.value and elf.position_dependent else ""
