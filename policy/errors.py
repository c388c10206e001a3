"""The one error type that users see, and the escaping of text that we did not write."""

__all__ = ["SyslaceError", "printable"]


class SyslaceError(Exception):
    """A fault that the user can mend. The message names the cause and the remedy."""


def printable(text: str) -> str:
    """Escape what could break a line or drive a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
