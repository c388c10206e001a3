"""The one error type that users see, and helpers for the text of messages."""

from collections.abc import Callable, Sequence
from typing import TypeVar

__all__ = ["SyslaceError", "first_few", "printable"]

_T = TypeVar("_T")


class SyslaceError(Exception):
    """A fault that the user can mend. The message names the cause and the remedy."""


def printable(text: str) -> str:
    """Escape what could break a line or drive a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def first_few(items: Sequence[_T], limit: int, describe: Callable[[_T], str] = str) -> str:
    """The first `limit` items, and how many more there are."""
    more = f" and {len(items) - limit} more" if len(items) > limit else ""
    return ", ".join(map(describe, items[:limit])) + more
