"""The name-service modules that glibc loads, and the look-ups from which it calls them."""

import os
import re
from collections import defaultdict

from syslace.analyzer.linked import Module
from syslace.analyzer.reach import Condition, Reach

__all__ = ["NSS_SETTINGS", "NameServices", "nss_services"]

NSS_SETTINGS = "/etc/nsswitch.conf"
_DEFAULTS = ("files", "dns")
# The name of a service may hold an underscore.
_FUNCTION = re.compile(r"_nss_\w+?_((?:get|set|end|init|netname)\w+)")
# A module such as nss_compat finds other modules' functions with these, and keeps them.
_LOOKUP_INTERFACE = frozenset(["__nss_lookup", "__nss_lookup_function", "__nss_next2"])


def nss_services(settings: bytes) -> list[str]:
    text = re.sub(r"#.*|\[.*?\]", " ", os.fsdecode(settings))
    listed = (word for line in text.splitlines() for word in line.partition(":")[2].split())
    return sorted({*_DEFAULTS, *(word for word in listed if "/" not in word)})


class NameServices:
    """glibc calls `_nss_SERVICE_NAME` only while a function that holds the string NAME runs."""

    def __init__(self, reach: Reach) -> None:
        self._reach, self._linked = reach, reach.linked
        self._users: dict[Module, dict[str, list[int]]] = {}
        # By a module's function: the blocks that name it, and those of them that have taken it.
        self._lookups: defaultdict[int, set[int]] = defaultdict(set)
        self._used: defaultdict[int, set[int]] = defaultdict(set)
        self.is_shared = False

    def add(self, module: Module, host: Module) -> None:
        """`host` is the C library that loads the module, or has it built in."""
        for name, symbols in module.linkage.exports.items():
            match = _FUNCTION.fullmatch(name)
            lookups = self._users_in(host).get(match[1], ()) if match else ()
            blocks = (module.block_at(symbol.address) for symbol in symbols if lookups)
            for block in (block for block in blocks if block is not None):
                self._lookups[block].update(lookups)
                if module is host:
                    self._reach.withheld.add(block)
        self.is_shared |= module is not host and any(
            symbol.name in _LOOKUP_INTERFACE for symbol in module.linkage.symbols
        )

    def follow(self) -> bool:
        """Take the functions whose look-ups have become reachable. Say whether there were any."""
        found = False
        for function, lookups in self._lookups.items():
            for lookup in sorted(lookups - self._used[function]):
                if self.is_shared or self._reach.blocks[lookup]:
                    self._used[function].add(lookup)
                    self._reach.take_function(function, lookup)
                    found = True
        return found

    def conditions(self) -> list[Condition]:
        """Of the functions that only look-ups take."""
        blocks_around = self._linked.function_blocks
        return [
            Condition([function], [block for lookup in used for block in blocks_around(lookup)])
            for function, used in self._used.items()
            if used and not self.is_shared and used.issuperset(self._reach.taken[function])
        ]

    def _users_in(self, host: Module) -> dict[str, list[int]]:
        if host not in self._users:
            users = self._users[host] = {}
            for index, address in host.code.users_of(host.code.references):
                users.setdefault(host.elf.constant_string(address), []).append(host.base + index)
        return self._users[host]
