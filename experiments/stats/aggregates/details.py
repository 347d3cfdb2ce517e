"""What a tally keeps of units beyond their outcomes, such as a histogram of their values.

Details are groups like any other, so they add and subtract. Their segment numbers are negative,
which hides them from whatever reads outcomes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self, TypeVar

import numpy as np

from .cells import Floats
from .moments import ARM, CONTEXT, DAY, KEYS, PERIOD, SEGMENT, WINDOW, Integers, Moments

Segment = TypeVar("Segment", int, Integers)


def by_cell(segment: Segment) -> Segment:
    """The segment number of details that are kept by period and day, for comparisons."""
    return -1 - 2 * segment


def by_arm(segment: Segment) -> Segment:
    """The segment number of details that are kept for all periods together, for plain figures."""
    return -2 - 2 * segment


def without_plain_balance(moments: Moments) -> Moments:
    """Plain figures compare nothing, so where they were folded they need no balance groups."""
    segment, arm = moments.keys[[SEGMENT, ARM]]
    return moments.where((arm >= 0) | (segment >= 0) | (segment % 2 == 1))


@dataclass(frozen=True)
class Lists:
    """A list of numbers for each unit, end to end."""

    numbers: Floats
    lengths: Integers

    @classmethod
    def of(cls, lists: Sequence[Sequence[float]]) -> Self:
        numbers = np.array([number for one in lists for number in one], float)
        return cls(numbers, np.array([len(one) for one in lists], np.int64))

    @classmethod
    def from_texts(cls, texts: Sequence[str | None]) -> Self:
        """Each is numbers with commas between them, or None for no number."""
        lengths = [text.count(",") + 1 if text else 0 for text in texts]
        numbers = np.fromstring(",".join(filter(None, texts)), sep=",")
        return cls(numbers, np.array(lengths, np.int64))

    @cached_property
    def owners(self) -> Integers:
        """The unit of each number."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @property
    def totals(self) -> Floats:
        return np.bincount(self.owners, self.numbers, len(self.lengths)).astype(float)


@dataclass(frozen=True)
class ListedUnits:
    keys: Integers  # as those of Moments, with a column for each unit, and no sizes yet
    segments: Sequence[Integers]  # for each split, each unit's segment
    outcomes: Floats
    lists: Lists
    keeps_periods: bool = False  # in all details, so that old ones can be let go

    def keys_by_cell(self, segment: Integers | None = None) -> Integers:
        """Segments go without days, as their outcomes do."""
        keys = self.keys.copy()
        keys[SEGMENT] = by_cell(0) if segment is None else by_cell(segment)
        keys[DAY] *= segment is None
        return keys

    def keys_by_arm(self, segment: Integers | None = None) -> Integers:
        keys = self.keys.copy()
        keys[SEGMENT] = by_arm(0) if segment is None else by_arm(segment)
        keys[PERIOD] *= self.keeps_periods
        keys[DAY] = 0
        return keys


def unit_keys(
    *, period: Floats, arm: Floats, window: Floats, day: Floats, context: Floats
) -> Integers:
    keys = np.zeros((len(KEYS), len(period)), np.int64)
    keys[[PERIOD, ARM, WINDOW, DAY, CONTEXT]] = period, arm, window, day, context
    return keys


def summed(keys: Integers, rows: dict[int, Floats | float]) -> Moments:
    """Groups whose rows of sums are plain totals of these figures."""
    sums = np.zeros((6, keys.shape[1]))
    for row, figures in rows.items():
        sums[row] = figures
    return Moments(keys, np.zeros((2, keys.shape[1])), sums).merged()
