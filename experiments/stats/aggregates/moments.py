"""Sums of two outcomes per unit, kept in groups that can be added, subtracted and capped.

`y` is the outcome. `x` is the same unit's earlier history, or a ratio's denominator.
Units are grouped by the power of two that their values lie under, so a cap on any power of
two can be applied afterwards without going back to the units. Each group sums about an origin
near its own values: whole numbers stay exact, and values near 1e9 keep their variance.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .cells import Floats

Integers = NDArray[np.int64]

# Columns of Moments.keys.
KEYS = SEGMENT, PERIOD, ARM, WINDOW, Y_SIZE, X_SIZE, DAY, CONTEXT = range(8)
# Rows of Moments.sums, and of Moments.origins for the first two.
Y, X, YY, XX, XY, COUNT = range(6)
# Added to exponents so that every size but zero's is positive; the value's sign is put on it.
SIZE_BIAS = 1100


class Window(IntEnum):
    OPEN = 0
    CLOSED = 1
    CUT_SHORT = 2  # while it was open, a retirement or a pause gave the unit the control
    OPEN_BUT_PAUSED = 3  # it will close as cut short
    AWAITED = 4  # it was exposed after the last rows that a source has given


@dataclass(frozen=True)
class Moments:
    """One column a group. Segment 0 is everyone."""

    keys: Integers
    origins: Floats
    sums: Floats

    @classmethod
    def of_units(
        cls,
        y: ArrayLike,
        x: ArrayLike = 0.0,
        *,
        arm: ArrayLike,
        period: ArrayLike = 0,
        day: ArrayLike = 0,
        window: ArrayLike = Window.CLOSED,
        segment: ArrayLike = 0,
        context: ArrayLike = 0,
        count: ArrayLike = 1,
        x_step: int = 1,
    ) -> Self:
        """Group per-unit values. `count` says how many units have those values.

        `x_step` puts that many powers of two of x in a group: fewer groups, but a rougher cap.
        """
        values = (np.asarray(column, float) for column in (y, x, count))
        y, x, count, *labels, day, context = np.broadcast_arrays(
            *values, segment, period, arm, window, day, context
        )
        keys = np.array([*labels, size_of(y), size_of(x, x_step), day, context], np.int64)
        sums = np.zeros((6, len(y)))
        sums[COUNT] = count
        return cls(keys, np.array([y, x]), sums).merged()

    @classmethod
    def combine(cls, parts: Sequence[Self]) -> Self:
        return cls.joined(parts).merged()

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """All their groups, in which a key may repeat."""
        return cls(
            np.hstack([np.empty((len(KEYS), 0), np.int64), *(part.keys for part in parts)]),
            np.hstack([np.empty((2, 0)), *(part.origins for part in parts)]),
            np.hstack([np.empty((6, 0)), *(part.sums for part in parts)]),
        )

    def __neg__(self) -> Self:
        return replace(self, sums=-self.sums)

    def where(self, mask: NDArray[np.bool_]) -> Self:
        return type(self)(self.keys[:, mask], self.origins[:, mask], self.sums[:, mask])

    def about(self, origins: ArrayLike) -> Floats:
        """The sums, taken about other origins."""
        dy, dx = self.origins - np.asarray(origins)
        y, x, yy, xx, xy, count = self.sums
        return np.array(
            [
                y + count * dy,
                x + count * dx,
                yy + dy * (2 * y + count * dy),
                xx + dx * (2 * x + count * dx),
                xy + dy * x + dx * (y + count * dy),
                count,
            ]
        )

    def merged(self) -> Self:
        """One group a key, leaving out groups whose units have all been subtracted."""
        if not self.keys.size:
            return self
        shifted = self.keys - self.keys.min(axis=1, keepdims=True)
        if math.prod((shifted.max(axis=1) + 1).tolist()) >= 2**63:  # too many to number them all
            shifted = np.array([np.unique(key, return_inverse=True)[1] for key in shifted])
        flat = np.ravel_multi_index(tuple(shifted), tuple(shifted.max(axis=1) + 1))
        distinct, group = np.unique(flat, return_inverse=True)
        member = np.empty(len(distinct), np.int64)
        member[group] = np.arange(len(group))
        origins = np.trunc(self.origins[:, member])
        rows = self.about(origins[:, group])
        sums = np.array([np.bincount(group, row) for row in rows], float)
        return type(self)(self.keys[:, member], origins, sums).where(sums[COUNT] != 0)

    def rows(self) -> Integers:
        """Each period and day that has units, shaped (2, rows), in order of time."""
        return np.unique(self.keys[[DAY, PERIOD]], axis=1)[::-1]

    def by_fold(self, firsts: Sequence[int]) -> Self:
        """The same groups, numbered by fold. `firsts` are the indices of their first periods."""
        keys = self.keys.copy()
        keys[PERIOD] = np.searchsorted(firsts, keys[PERIOD])
        return replace(self, keys=keys)

    def by_row(self, rows: Integers) -> Self:
        """The same groups, with the number of its row in place of each one's period."""
        period, day = rows
        step = period.max(initial=0) + 1
        keys = self.keys.copy()
        keys[PERIOD] = np.searchsorted(day * step + period, keys[DAY] * step + keys[PERIOD])
        return replace(self, keys=keys)

    def by_context(self, contexts: int) -> Self:
        """The same groups, with each context of each period as a period of its own."""
        keys = self.keys.copy()
        keys[PERIOD] = keys[PERIOD] * contexts + keys[CONTEXT]
        return replace(self, keys=keys)

    def by_cell(self, values: Floats, shape: tuple[int, int]) -> Floats:
        """Add up a figure of each group into an array shaped (periods, arms)."""
        cell = self.keys[PERIOD] * shape[1] + self.keys[ARM]
        return np.bincount(cell, values, shape[0] * shape[1]).reshape(shape).astype(float)


def size_of(values: ArrayLike, step: int = 1) -> Integers:
    """The least multiple n of `step` with |value| <= 2**n, biased and signed; 0 for zero."""
    # The nudge keeps a sum that is 2**n but for rounding in one group, whatever its order.
    _, exponent = np.frexp(np.asarray(values) * (1 - 1e-12))
    return (np.sign(values) * (exponent + -exponent % step + SIZE_BIAS)).astype(np.int64)
