"""Ratios to a baseline that was measured in the same round, with confidence intervals."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

__all__ = [
    "DIFFERENT",
    "EQUIVALENT",
    "INCONCLUSIVE",
    "MARGIN",
    "ROUNDS",
    "Ratio",
    "by_round",
    "paired_ratio",
    "rotated",
]

_T = TypeVar("_T")
ROUNDS = 10
MARGIN = 0.02
EQUIVALENT, DIFFERENT, INCONCLUSIVE = "equivalent", "different", "inconclusive"
# Student's t for a two-sided 95% interval, from one degree of freedom up. The last also serves
# for more, where it errs on the wide side.
_T_VALUES = (
    *(12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228),
    *(2.201, 2.179, 2.160, 2.145, 2.131, 2.120, 2.110, 2.101, 2.093, 2.086),
)


class Ratio(NamedTuple):
    """A ratio, and the ends of its 95% confidence interval."""

    value: float
    low: float
    high: float

    def lies_within(self, low: float, high: float) -> bool | None:
        """Whether the whole interval is inside that range. None if only a part of it is."""
        if self.high < low or self.low > high:
            return False
        return True if low <= self.low and self.high <= high else None

    @property
    def outcome(self) -> str:
        """What the interval shows of a difference of more than MARGIN."""
        outcomes = {True: EQUIVALENT, False: DIFFERENT, None: INCONCLUSIVE}
        return outcomes[self.lies_within(1 - MARGIN, 1 + MARGIN)]


def rotated(items: Sequence[_T], round_: int) -> list[_T]:
    """Another order for each round, so that neither drift nor what ran just before favours one.

    These are the rows of a Williams square: 0, 1, -1, 2, -2 and so on, plus the round.
    """
    steps = ((index + 1) // 2 * (1 if index % 2 else -1) for index in range(len(items)))
    return [items[(round_ + step) % len(items)] for step in steps]


def by_round(samples: Iterable[Mapping[str, Any]], key: str, **wanted: object) -> dict[int, float]:
    """By round, the value of `key` in the samples that have the `wanted` values."""
    return {
        sample["round"]: sample[key]
        for sample in samples
        if sample.get(key) is not None and all(sample[name] == wanted[name] for name in wanted)
    }


def paired_ratio(values: Mapping[int, float], baseline: Mapping[int, float]) -> Ratio | None:
    """The geometric mean of the ratios in the rounds that have both. None with fewer than two."""
    logs = [math.log(values[round_] / baseline[round_]) for round_ in values if round_ in baseline]
    if len(logs) < 2:
        return None
    t_value = _T_VALUES[min(len(logs) - 2, len(_T_VALUES) - 1)]
    mean, margin = statistics.mean(logs), t_value * statistics.stdev(logs) / math.sqrt(len(logs))
    return Ratio(math.exp(mean), math.exp(mean - margin), math.exp(mean + margin))
