"""From histograms to cells whose means differ as the arms' quantiles do.

An arm's quantile moves by its share of values above the quantile, times the slope of value against
share there. That share is a ratio over units, so the delta method allows for a unit's values being
alike (Deng, Knoblich and Lu, 2018).

A position is a bin's index among the occupied ones, plus the part of its values that lie below.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from .arrays import divide
from .cells import Cells, Floats
from .histograms import (
    BIN,
    CELL_BINS,
    FELLOWS,
    LARGEST,
    PLACE,
    PLACE_SQUARED,
    RANKS,
    is_of_segment,
    value_at,
)
from .moments import ARM, COUNT, PERIOD, Integers, Moments
from .outcomes import LinearisedOutcomes, Outcomes

# In standard errors of an arm's share: the reach of the slope on either side, and the
# least and the most that the slope toward the pooled quantile reaches.
REACH, LEAST_REACH, MOST_REACH = 2.0, 0.7, 4.0


@dataclass(frozen=True)
class Curve:
    """A distribution. Each bin's values are spread evenly from its `low` to its `high`."""

    below: Floats  # the share below each edge
    low: Floats
    high: Floats

    def position(self, share: float) -> float:
        share = min(max(share, 1e-12), 1 - 1e-12)
        index = int(np.searchsorted(self.below, share)) - 1
        return index + (share - self.below[index]) / (self.below[index + 1] - self.below[index])

    def share_below(self, position: float) -> float:
        return float(np.interp(position, np.arange(len(self.below)), self.below))

    def quantile(self, share: float) -> float:
        position = self.position(share)
        index = max(int(np.ceil(position)) - 1, 0)
        return float(self.low[index] + (position - index) * (self.high[index] - self.low[index]))

    def slope(self, share: float, step: float) -> float:
        """Of value against share, over a step in either direction that stops at the ends."""
        end = min(max(share + step, 0), 1)
        return (self.quantile(end) - self.quantile(share)) / (end - share)

    def with_shares(self, shares: Floats) -> Self:
        """An arm with few values may have negative shares once its periods are allowed for."""
        below = np.sort(np.clip(np.cumsum(shares[:-1]), 0, 1))
        return type(self)(np.concatenate([[0.0], below, [1.0]]), self.low, self.high)


@dataclass(frozen=True)
class Fit:
    """Each bin's share in each cell, as a level for its period plus an effect for its arm.

    An arm's own histogram would be confounded with time once weights move.
    """

    histogram: Moments
    shape: tuple[int, int]

    @cached_property
    def values(self) -> Floats:
        """How many there are in each cell."""
        return self.above(0.0, COUNT)

    @cached_property
    def information(self) -> Floats:
        return np.diag(self.values.sum(0)) - self._mix.T @ self.values

    @cached_property
    def pooled(self) -> Curve:
        """Values are spread so as to keep each bin's mean and variance. Tied ones stay tied."""
        count, place, square = (self._by_bin(row) for row in (COUNT, PLACE, PLACE_SQUARED))
        mean = divide(place, count)
        half = np.sqrt(3 * np.maximum(divide(square, count) - mean**2 - 1e-12, 0))
        ends = self._values_at(np.clip([mean - half, mean + half], 0, 1))
        return Curve(np.zeros(0), ends.min(0), ends.max(0)).with_shares(count / count.sum())

    @cached_property
    def effects(self) -> Floats:
        """Shaped (arms, bins). They average zero over all values."""
        keys, count = self.histogram.keys, self.histogram.sums[COUNT]
        periods, period = np.unique(keys[PERIOD], return_inverse=True)
        by_period = self._table(period, len(periods), count)
        score = self._table(keys[ARM], self.shape[1], count) - self._mix[periods].T @ by_period
        effects = np.linalg.pinv(self.information, rtol=1e-10, hermitian=True) @ score
        return effects - self.values.sum(0) @ effects / self.values.sum()

    def curve(self, arm: int) -> Curve:
        return self.pooled.with_shares(np.diff(self.pooled.below) + self.effects[arm])

    def above(self, positions: Floats | float, row: int) -> Floats:
        """A row of sums over the values above a position, or above each arm's own, by cell."""
        above = self.histogram.sums[row] * self.part_above(positions)
        return self.histogram.by_cell(above, self.shape)

    def part_above(self, positions: Floats | float) -> Floats:
        """The share of each group's values that lies above its arm's position."""
        own = np.broadcast_to(positions, self.shape[1])[self.histogram.keys[ARM]]
        return np.clip(self._bins[1] + 1 - own, 0, 1)

    def surprise(self, positions: Floats) -> Floats:
        """Each cell's values above its arm's position, less those that the fit expects."""
        part = np.clip(np.arange(self.effects.shape[1]) + 1 - positions[:, None], 0, 1)
        effects = self.effects @ part.T  # each arm's, at each arm's position
        periods, period = np.unique(self.histogram.keys[PERIOD], return_inverse=True)
        everyone = np.zeros(self.shape)
        everyone[periods] = self._table(period, len(periods), self.histogram.sums[COUNT]) @ part.T
        level = divide(everyone, self.values.sum(1, keepdims=True)) - self._mix @ effects
        return self.above(positions, COUNT) - self.values * (level + np.diag(effects))

    @property
    def narrowest_bin(self) -> float:
        """Zero's bin has no width, and is passed over."""
        widths = np.abs(self._values_at(1.0) - self._values_at(0.0))
        return float(min(widths[widths > 0], default=0.0))

    @cached_property
    def _mix(self) -> Floats:
        return divide(self.values, self.values.sum(1, keepdims=True))

    @cached_property
    def _bins(self) -> tuple[Integers, Integers]:
        return np.unique(self.histogram.keys[BIN], return_inverse=True)

    def _values_at(self, places: Floats | float) -> Floats:
        return value_at(self._bins[0], places, CELL_BINS[is_of_segment(self.histogram)])

    def _by_bin(self, row: int) -> Floats:
        return np.bincount(self._bins[1], self.histogram.sums[row]).astype(float)

    def _table(self, index: Integers, length: int, count: Floats) -> Floats:
        numbers, bins = self._bins
        flat = np.bincount(index * len(numbers) + bins, count, length * len(numbers))
        return flat.reshape(length, len(numbers)).astype(float, copy=False)


def quantile_outcomes(units: Floats, histogram: Moments, share: float) -> Outcomes:
    """`units` counts them by cell. An arm with no value has no quantile, and so no cells."""
    if not histogram.keys.size:
        return Outcomes(Cells(*np.zeros((4, *units.shape))))
    fit = Fit(histogram, (units.shape[0], units.shape[1]))
    curves = [fit.curve(arm) for arm in range(units.shape[1])]
    positions = np.array([curve.position(share) for curve in curves])
    quantiles = np.array([curve.quantile(share) for curve in curves])

    tail, values = 1 - share, fit.values.sum(0)
    squares = fit.above(positions, RANKS) - 2 * tail * fit.above(positions, FELLOWS)
    squares = np.maximum(squares + tail**2 * fit.above(0.0, FELLOWS), 0)
    variance = np.maximum(divide(squares.sum(0), values), squares.sum() / values.sum())
    # Values from periods that an arm had nearly to itself say little of how it compares.
    shared = np.diag(fit.information)
    telling = np.where(shared > 0, np.minimum(values, 2 * shared), values)
    errors = np.sqrt(variance / np.maximum(telling, 1))
    slopes = [
        _slope(curve, fit.pooled, share, max(error, 1e-9))
        for curve, error in zip(curves, errors, strict=True)
    ]
    # Within a run of tied values the slope is zero, which would pass for no data at all.
    least = max(fit.narrowest_bin, abs(fit.pooled.quantile(share)) / 1000)
    scale = np.maximum(slopes, least) * divide(units.sum(0), values)

    count = units * (values > 0)
    residual = scale * fit.surprise(positions)
    squares = np.maximum(scale**2 * squares, divide(residual**2, count))
    # The values on the quantile's rarer side carry the information. A unit counts once.
    rarer = fit.above(0.0, LARGEST) if share < 0.5 else fit.above(positions, LARGEST)
    arm, in_group = histogram.keys[ARM], histogram.sums[COUNT]
    return LinearisedOutcomes(
        sizes=in_group * divide(units.sum(0), values)[arm],
        totals=in_group * scale[arm] * fit.part_above(positions),
        cells=Cells(
            count,
            count * quantiles + residual,
            count * quantiles**2 + 2 * quantiles * residual + squares,
            np.clip(rarer * min(1, 2 * share), 0, count),
        ),
    )


def _slope(curve: Curve, pooled: Curve, share: float, error: float) -> float:
    """Woodruff's slope, over the range in which the arm's share may lie.

    Beside a gap, between two modes or two whole numbers, a slight change of share moves a quantile
    far. The slope then takes in the whole gap, and is at least that toward the pooled quantile, so
    that an arm differs no more clearly in its quantile than in its share above the pooled one.
    """
    up, down = (curve.slope(share, reach * error) for reach in (REACH, -REACH))
    to_pooled = curve.share_below(pooled.position(share)) - share
    reach = min(max(abs(to_pooled), LEAST_REACH * error), MOST_REACH * error)
    moved = curve.quantile(share + np.clip(to_pooled, -reach, reach)) - curve.quantile(share)
    if abs(to_pooled) <= reach:
        moved = pooled.quantile(share) - curve.quantile(share)
    gentler, steeper = sorted((up, down))
    lopsided = steeper - gentler**2 / steeper if steeper else 0.0
    return max((up + down) / 2, lopsided, abs(moved) / reach)
