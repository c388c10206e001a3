"""The verdicts that a claim can get, and what its judge uses to reach one."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from syslace.eval.results.report import Row

__all__ = [
    "INCONCLUSIVE",
    "MECHANISM_SHOWN",
    "NOT_MEASURED",
    "NOT_REPRODUCED",
    "NOT_TESTABLE",
    "PARTLY",
    "REPRODUCED",
    "Missing",
    "Verdict",
    "cell",
    "over_cases",
    "select",
    "span",
]

REPRODUCED, PARTLY, NOT_REPRODUCED = "reproduced", "partly", "not reproduced"
MECHANISM_SHOWN, INCONCLUSIVE = "mechanism shown", "inconclusive"
NOT_TESTABLE, NOT_MEASURED = "not testable here", "not measured"


class Verdict(NamedTuple):
    """One of the words above, perhaps with a condition, and the reason for it."""

    word: str
    why: str


class Missing(Exception):
    """The results lack what a judge needs, which the message names."""


def select(rows: Iterable[Row], **wanted: object) -> list[Row]:
    found = [row for row in rows if all(row.get(key) == value for key, value in wanted.items())]
    if not found:
        raise Missing(", ".join(map(str, wanted.values())))
    return found


def cell(rows: Iterable[Row], key: str, **wanted: object) -> Any:
    """That cell of the first row with the `wanted` values."""
    if (value := select(rows, **wanted)[0].get(key)) is None:
        raise Missing(f"the {key.replace('_', ' ')} of {', '.join(map(str, wanted.values()))}")
    return value


def span(values: Iterable[float], form: str = ".0%") -> str:
    low, *_, high = (format(value, form) for value in sorted([*values] * 2))
    return low if low == high else f"{low} to {high}"


def over_cases(holds: Mapping[str, bool | None], cases: Iterable[str]) -> Verdict:
    """The verdict on a claim about all the cases. One that `holds` lacks is undecided.

    A few undecided cases do not save a claim that holds for none and fails for most.
    """
    titles = {True: "It holds for", False: "It fails for", None: "It is undecided for"}
    groups = {value: [case for case in cases if holds.get(case) == value] for value in titles}
    if groups[True]:
        word = PARTLY if groups[False] or groups[None] else REPRODUCED
    else:
        word = NOT_REPRODUCED if len(groups[False]) > len(groups[None]) else INCONCLUSIVE
    sentences = (f"{titles[value]} {', '.join(names)}." for value, names in groups.items() if names)
    return Verdict(word, " ".join(sentences))
