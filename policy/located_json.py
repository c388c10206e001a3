"""JSON that people write, read so that each fault can be given with its line."""

import json
import re
from collections.abc import Collection, Iterator
from typing import Any

from syslace.policy.errors import suggestion

__all__ = ["Fault", "Members", "Text", "choice", "members", "parse_json"]

_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"', re.DOTALL)
_ODD_SPACES = str.maketrans(dict.fromkeys("\u00a0\u202f\u3000\f\ufeff\u200b\x1a", " "))


class Text(str):
    """A key or a string, with the line that it stands on."""

    line = 1


class Members(list[tuple[Text, Any]]):
    """An object, with any key that it repeats."""


class Fault(Exception):
    def __init__(self, message: str, line: int) -> None:
        super().__init__(message)
        self.line = line


def parse_json(text: str) -> object:
    """Every object becomes Members, and every string Text."""
    text = text.translate(_ODD_SPACES)
    try:
        return _located(json.loads(text, object_pairs_hook=Members), _lines_of_strings(text))
    except json.JSONDecodeError as error:
        advice = "JSON takes straight double quotes, no comments and no last comma"
        raise Fault(f"not valid JSON ({error.msg}); {advice}", error.lineno) from None
    except (ValueError, RecursionError):
        raise Fault("a number is too long, or the nesting too deep; check the path", 1) from None


def _lines_of_strings(text: str) -> Iterator[int]:
    line, counted = 1, 0
    for match in _STRING.finditer(text):
        line, counted = line + text.count("\n", counted, match.start()), match.start()
        yield line


def _located(value: object, lines: Iterator[int]) -> Any:
    """The strings of a document come in the order of its text."""
    if isinstance(value, str):
        located = Text(value.strip())
        located.line = next(lines)
        return located
    if isinstance(value, Members):
        return Members((_located(key, lines), _located(item, lines)) for key, item in value)
    return [_located(item, lines) for item in value] if isinstance(value, list) else value


def choice(text: Text, known: Collection[str], what: str) -> str:
    """The known name that `text` spells, in any letter case."""
    for name in known:
        if name.lower() == text.lower():
            return name
    advice = suggestion(text, known) or f"use one of: {', '.join(known)}"
    raise Fault(f"unknown {what} {text[:100]!r}; {advice}", text.line)


def members(
    value: object, keys: Collection[str], what: str, line: int
) -> dict[str, tuple[Any, int]]:
    """Each value that is not null, with its key's line. `line` is where the object's own key is."""
    if not isinstance(value, Members):
        raise Fault(f"{what} must be an object; write it in braces", line)
    found = {}
    for key, item in value:
        if (name := choice(key, keys, f"key of {what}")) in found:
            raise Fault(f"{what} has {name} twice; drop one", key.line)
        found[name] = item, key.line
    return {name: pair for name, pair in found.items() if pair[0] is not None}
