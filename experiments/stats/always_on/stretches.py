"""What the cells say of the arms' effects, summed over stretches that lengthen into the past.

Each row has a free level, as in `estimate`. Information and scores add up, so summing rows loses
nothing but the order of events within a stretch.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from experiments.stats.aggregates.arrays import add_diagonal, divide, normalise
from experiments.stats.aggregates.cells import Cells, Floats
from experiments.stats.estimation.estimates import Estimate

GROWTH = 1.35  # of the stretches' distances from the present, in rows
# A row's level is kept within these multiples of the overall one.
LEAST_LEVEL, MOST_LEVEL = 0.03, 30


@dataclass(frozen=True)
class Scale:
    """Effects are in multiples of `unit`, and grow with a row's level, as its variance does."""

    fit: Estimate
    sign: int  # -1 where less is better

    @property
    def unit(self) -> Floats:
        """The metric's level, unless it lies so far from zero that its spread says more."""
        return np.minimum(self.fit.scale, np.sqrt(self.fit.pooled_variance))

    @property
    def information(self) -> Floats:
        """That of one unit at the overall level. For a rare event it is about the rate."""
        return divide(self.unit**2, self.fit.pooled_variance)

    @property
    def is_relative(self) -> np.ndarray:
        return self.unit == abs(self.fit.level)

    @property
    def upward(self) -> Floats:
        """1 where a better arm's mean lies further from zero, -1 where nearer, and 0 where
        effects are not in proportion to the level."""
        return self.sign * np.sign(self.fit.level) * self.is_relative

    def levels(self, cells: Cells) -> Floats:
        """Each row's, as a multiple of the overall level."""
        means = divide(cells.total.sum(-1), cells.count.sum(-1)) + cells.offset
        levels = np.clip(divide(means, self.fit.level[..., None]), LEAST_LEVEL, MOST_LEVEL)
        return np.where(self.is_relative[..., None], levels, 1)


@dataclass(frozen=True)
class Stretch:
    rows: slice
    information: Floats  # (..., contexts, arms, arms)
    score: Floats  # (..., contexts, arms)


def stretch_rows(rows: int) -> list[slice]:
    """Oldest first. The newest rows stand alone, and 300 rows make 19 stretches."""
    back = [0]
    while back[-1] < rows:
        back.append(min(max(back[-1] + 1, int(back[-1] * GROWTH + 0.5)), rows))
    return [slice(rows - far, rows - near) for far, near in pairwise(reversed(back))]


def sum_stretches(cells: Cells, levels: Floats, scale: Scale) -> list[Stretch]:
    """`cells` are shaped (..., contexts, rows, arms), and `levels` (..., contexts, rows)."""
    share = divide(cells.count, cells.count.sum(-1, keepdims=True))
    residual = cells.total - share * cells.total.sum(-1, keepdims=True)
    residual *= (scale.sign * divide(scale.unit, scale.fit.pooled_variance))[..., None, None, None]
    weight = cells.count * (levels * scale.information[..., None, None])[..., None]
    stretches = []
    for rows in stretch_rows(cells.count.shape[-2]):
        own, score = weight[..., rows, :], residual[..., rows, :].sum(-2)
        own = own * _to_logs(score.sum(-2), own.sum((-3, -2)), scale)[..., None, None, :]
        information = add_diagonal(-own.mT @ normalise(own), own.sum(-2))
        stretches.append(Stretch(rows, information, score))
    return stretches


def _to_logs(score: Floats, expected: Floats, scale: Scale) -> Floats:
    """A factor on each arm's weight, with which its score over its information is a log ratio.

    Without it, a fall to a fifth would read as -80% or -400%, by which arm had the traffic.
    """
    excess = np.maximum(scale.upward[..., None] * score, -expected) / (expected + 1)
    return np.where(abs(excess) > 1e-9, divide(excess, np.log1p(excess)), 1)
