"""Each context's level and variance, which effects are measured against."""

from typing import NamedTuple

import numpy as np

from experiments.stats.aggregates.arrays import divide
from experiments.stats.aggregates.cells import Cells, Floats, Indices
from experiments.stats.estimation.estimates import Estimate

# A value's level and variance are drawn toward the overall ones, as by this many outcomes.
BORROWED_OUTCOMES = 30


class Levels(NamedTuple):
    relative: Floats  # (contexts), as a multiple of the overall level
    variance: Floats  # (contexts, arms), of one unit's outcome


def context_levels(cells: Cells, contexts: Indices, fit: Estimate) -> Levels:
    """A product of one factor for each attribute. `fit` is of all the cells."""
    count, total, squares = (
        values.sum((0, 2)) for values in (cells.count, cells.total, cells.total_squares)
    )
    borrowed = BORROWED_OUTCOMES * float(divide(count.sum(), max(float(fit.informative), 1)))
    relative: Floats = np.ones(len(contexts))
    # Where outcomes of both signs cancel, a level says nothing about the size of effects.
    if fit.scale == abs(fit.level) > 0:
        sizes = np.maximum((total + cells.offset * count) / fit.level, 0)
        relative = _as_product(sizes, count, contexts, borrowed)
    mean = fit.level - cells.offset
    deviations = np.maximum(squares - 2 * mean * total + mean**2 * count, 0)
    spread = _as_product(divide(deviations, fit.pooled_variance), count, contexts, borrowed)
    return Levels(relative, spread[:, None] * _arm_variances(cells, fit, spread))


def _as_product(totals: Floats, count: Floats, contexts: Indices, borrowed: float) -> Floats:
    """Means near 1, fitted to the totals one attribute at a time."""
    fitted = np.ones(len(contexts))
    for codes in contexts.T:
        value = np.unique(codes, return_inverse=True)[1]
        seen, expected = (np.bincount(value, sums) + borrowed for sums in (totals, count * fitted))
        fitted *= np.where(expected > 0, divide(seen, expected), 1)[value]
    return fitted


def _arm_variances(cells: Cells, fit: Estimate, spread: Floats) -> Floats:
    """As in `estimate`, but an arm is not noisier for being served to noisier contexts."""
    served = divide(spread @ cells.count.sum(0), fit.count)
    return np.maximum(divide(fit.variance, np.maximum(served, 1)), fit.pooled_variance)
