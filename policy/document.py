"""What the stored JSON formats share: a version, a size limit, and checks of every field."""

import json
import os
from collections.abc import Callable, Collection
from typing import Any, NamedTuple, TypeVar

from syslace.policy.errors import SyslaceError, suggestion

__all__ = ["Damage", "Format", "field", "is_path", "items", "known", "optional", "require", "words"]

_T = TypeVar("_T")


class Damage(Exception):
    """A stored file holds what syslace would not have written."""


class Format(NamedTuple):
    """`remedy` says what to do about a damaged file."""

    noun: str
    version: int
    max_size: int
    remedy: str

    @property
    def heading(self) -> dict[str, object]:
        return {"format": f"syslace-{self.noun}", "version": self.version}

    def parse(self, data: bytes | str, source: str, build: Callable[[dict[str, Any]], _T]) -> _T:
        """What `build` makes of the document. Whatever is wrong with it raises SyslaceError."""
        if len(data) > self.max_size:
            raise SyslaceError(
                f"{source} is over the {self.max_size >> 20} MiB size limit; check the path"
            )
        try:
            document = json.loads(data, object_pairs_hook=_without_repeats)
            if not isinstance(document, dict) or document.get("format") != self.heading["format"]:
                raise SyslaceError(f"{source} is not a syslace {self.noun}; {self.remedy}")
            version = field(document, "version", int)
            if version > self.version:
                raise SyslaceError(
                    f"{source} has format version {version}, "
                    f"and this syslace reads up to {self.version}; upgrade syslace"
                )
            require(version == self.version, f"unknown version {version}")
            return build(document)
        except (ValueError, RecursionError) as error:
            fault = f"not valid JSON ({error})"
        except Damage as damage:
            fault = str(damage)
        raise SyslaceError(f"{source} is damaged: {fault}; {self.remedy}")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    require(len(members) == len(pairs), "an object has the same key twice")
    return members


def require(condition: object, fault: str) -> None:
    if not condition:
        raise Damage(fault)


def field(parent: object, key: str, kind: type[_T]) -> _T:
    if not isinstance(parent, dict) or type(parent.get(key)) is not kind:
        raise Damage(f"{key!r} is missing or of the wrong type")
    value: _T = parent[key]
    return value


def optional(parent: dict[str, Any], key: str, kind: type[_T]) -> _T | None:
    return None if key in parent and parent[key] is None else field(parent, key, kind)


def items(parent: object, key: str, kind: type[_T]) -> tuple[_T, ...]:
    listed = tuple(field(parent, key, list))
    require(all(type(item) is kind for item in listed), f"{key!r} has an item of the wrong type")
    return listed


def words(parent: object, key: str, bits: int = 32) -> tuple[int, ...]:
    listed = items(parent, key, int)
    require(all(0 <= word < 1 << bits for word in listed), f"{key!r} has a number out of range")
    return listed


def known(names: Collection[str], allowed: Collection[str], what: str) -> None:
    for name in names:
        if name not in allowed:
            advice = suggestion(name, allowed)
            raise Damage(f"unknown {what} {name[:200]!r}" + (f" ({advice})" if advice else ""))


def is_path(text: str) -> bool:
    try:
        return text.startswith("/") and b"\0" not in os.fsencode(text)
    except UnicodeError:
        return False
