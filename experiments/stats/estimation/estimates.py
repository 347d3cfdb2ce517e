"""The one estimate that every method reads: arms compared only within periods."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from experiments.stats.aggregates.arrays import (
    add_diagonal,
    diagonal,
    divide,
    pick,
    variance_against,
)
from experiments.stats.aggregates.cells import Cells, Flags, Floats, Indices

INFORMATIVE_OUTCOMES = 5
# The share of a sum of squares that may be rounding error.
ROUNDING = 4 * np.finfo(np.float64).eps


@dataclass(frozen=True)
class Estimate:
    """Weighted least squares for arm effects, with a free level for each period.

    Pooling an arm over periods would confound it with time once weights move.
    """

    information: Floats  # (..., arms, arms)
    score: Floats  # (..., arms)
    count: Floats  # (..., arms)
    variance: Floats  # (..., arms), of one unit's outcome; zero when no outcome differs
    pooled_variance: Floats  # (...)
    level: Floats  # (...), the mean of all outcomes
    scale: Floats  # (...), the metric's size: its level, unless outcomes of both signs cancel
    informative: Floats  # (...), non-zero outcomes; for a 0/1 metric, the rarer value

    @property
    def arms(self) -> int:
        return self.score.shape[-1]

    @property
    def ready(self) -> Flags:
        """Whether there are enough outcomes for a normal approximation to steer by."""
        seen = np.maximum((self.count > 0).sum(-1), 1)
        return np.asarray(self.informative >= INFORMATIVE_OUTCOMES * seen)

    @property
    def control(self) -> Indices:
        return np.zeros(self.level.shape, np.intp)

    @cached_property
    def group(self) -> Indices:
        """The first arm that each arm is linked to by a chain of shared periods."""
        linked = (self.information != 0) | np.eye(self.arms, dtype=bool)
        group = linked.argmax(-1)
        while group.any():
            lower = np.where(linked, group[..., None, :], self.arms).min(-1)
            if (lower == group).all():
                break
            group = lower
        return group

    @property
    def comparable(self) -> Flags:
        """The arms whose difference from the control the data can give."""
        return self.group == 0

    @cached_property
    def _inverse(self) -> Floats:
        # Only differences within a group are identified. Pinning one arm of each group makes
        # the matrix invertible and changes none of them.
        own = diagonal(self.information)
        pin = np.where(self.group == np.arange(self.arms), np.where(own > 0, own, 1), 0)
        return np.linalg.inv(add_diagonal(self.information, pin))

    @cached_property
    def difference(self) -> Floats:
        """Each arm less the control, under a flat prior. Read it only where `comparable`."""
        effect = np.matvec(self._inverse, self.score)
        return effect - effect[..., :1]

    @property
    def covariance(self) -> Floats:
        """The covariance of `difference`."""
        rows = self._inverse - self._inverse[..., :1, :]
        return rows - rows[..., :1]

    def against(self, arm: Indices) -> tuple[Floats, Floats]:
        """Each arm less `arm`, and the precision of that: zero where they cannot be compared."""
        precision = divide(1, variance_against(self._inverse, arm))
        linked = self.group == pick(self.group, arm)[..., None]
        return self.difference - pick(self.difference, arm)[..., None], precision * linked

    def facing(self, higher_is_better: bool) -> "Estimate":
        """The estimate with its sign set so that more is better."""
        return self if higher_is_better else replace(self, score=-self.score)


def estimate(cells: Cells, least_variance: Floats | float = 0.0, borrowed: int = 0) -> Estimate:
    """Fit the arm effects.

    An arm's variance is the larger of its own and that of all arms together: a starved arm has
    not met its large orders yet, and an arm with no conversions must not look certain. The
    variance of all arms counts toward an arm's own as if from `borrowed` outcomes.
    """
    count, total, squares, nonzero = sums = [
        np.einsum("...tk->...k", values)
        for values in (cells.count, cells.total, cells.total_squares, cells.nonzero)
    ]
    if not np.isfinite(sums).all() or (count < 0).any():
        raise ValueError("Cells must hold finite numbers, and no negative count.")
    units = count.sum(-1)
    mean = divide(total.sum(-1), units)
    pooled = _variance(units, total.sum(-1), squares.sum(-1))
    varies = pooled * units > 2 * ROUNDING * squares.sum(-1)
    # Far from zero, rounding can hide the spread though the arms' means plainly differ.
    varies |= (abs(total - mean[..., None] * count) > 100 * ROUNDING * abs(total)).any(-1)
    pooled = np.maximum(pooled * varies, least_variance)
    variance = np.maximum(_variance(count, total, squares) * varies[..., None], pooled[..., None])
    hits = nonzero.sum(-1)
    if borrowed:
        own = count * divide(hits, units)[..., None]
        variance = (own * variance + borrowed * pooled[..., None]) / (own + borrowed)

    precision = divide(1, variance)
    centred = cells.total - mean[..., None, None] * cells.count
    share = cells.count * divide(1, np.matvec(cells.count, precision))[..., None]
    overlap = (share.mT @ cells.count) * precision[..., None] * precision[..., None, :]
    overlap *= 1 - np.eye(cells.arms)
    expected = np.vecmat(np.matvec(centred, precision), share)

    level = mean + cells.offset
    return Estimate(
        information=add_diagonal(-overlap, overlap.sum(-1)),
        score=precision * (np.einsum("...tk->...k", centred) - expected),
        count=count,
        variance=variance,
        pooled_variance=np.asarray(pooled),
        level=np.asarray(level),
        scale=np.maximum(abs(level), np.sqrt(pooled * divide(hits, units)) / 2),
        informative=varies
        * np.where(_is_binary(cells, sums), np.minimum(hits, units - hits), hits),
    )


def _variance(count: Floats, total: Floats, squares: Floats) -> Floats:
    spread = np.maximum(squares - total * divide(total, count), ROUNDING * squares)
    return divide(spread, np.maximum(count - 1, 0))


def _is_binary(cells: Cells, sums: list[Floats]) -> Flags:
    count, total, squares, nonzero = (values.sum(-1) for values in sums)
    raw_total = total + cells.offset * count
    raw_squares = squares + cells.offset * (total + raw_total)
    return np.maximum(abs(raw_total - nonzero), abs(raw_squares - nonzero)) <= 1e-9 * count
