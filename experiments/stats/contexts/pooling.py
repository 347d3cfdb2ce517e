"""Cells by context, for code that knows only periods."""

from dataclasses import replace

import numpy as np

from experiments.stats.aggregates.arrays import divide
from experiments.stats.aggregates.cells import FIELDS, Cells, Floats
from experiments.stats.estimation.estimates import Estimate, estimate


def pool_contexts(cells: Cells) -> Cells:
    """(periods, arms) cells that say what comparing arms within each context says, and no more.

    Plain sums would credit an arm with the level of the contexts that it was given. And units
    that had no rival in their context tell nothing, so the counts are smaller than the true ones.
    """
    sums = replace(cells, **{name: getattr(cells, name).sum(1) for name in FIELDS})
    if np.count_nonzero(cells.count.any((0, 2))) <= 1:
        return sums
    within = estimate(cells[cells.count.any(-1)])
    precision = divide(1, within.variance) if within.variance.all() else np.ones(cells.arms)
    weight = cells.count * precision
    beyond_effects = cells.total - cells.count * within.difference
    level = divide(beyond_effects @ precision, weight.sum(-1))
    residual = (beyond_effects - cells.count * level[..., None]).sum(1)
    period_level = divide(np.vecdot(level, cells.count.sum(-1)), sums.count.sum(-1))

    alone = _overlap(weight.sum(1))
    kept = np.where(alone > 0, divide(_overlap(weight).sum(1), alone), 1)
    count = kept * sums.count
    total = count * (period_level[:, None] + within.difference) + residual
    if np.allclose(sums.total + sums.offset * sums.count, sums.nonzero, rtol=1e-9, atol=0):
        hits = total + cells.offset * count
        pooled = Cells(count, hits, hits, hits)
    else:
        spread = sums.total_squares - sums.total * divide(sums.total, sums.count)
        squares = kept * spread + total * divide(total, count)
        pooled = Cells(count, total, squares, kept * sums.nonzero, cells.offset)
    return _no_surer_than(within, pooled)


def _overlap(weight: Floats) -> Floats:
    """What each cell tells of its arm against the others in its row."""
    return weight * (1 - divide(weight, weight.sum(-1, keepdims=True)))


def _no_surer_than(within: Estimate, pooled: Cells) -> Cells:
    """Two arms may each have had rivals, yet seldom have met each other."""
    claimed, known = _variances_of_differences(estimate(pooled)), _variances_of_differences(within)
    ratio = np.where((claimed > 0) & (known > 0), divide(claimed, known), 1)
    kept = np.minimum(ratio.min(-1), 1)
    return replace(pooled, **{name: getattr(pooled, name) * kept for name in FIELDS})


def _variances_of_differences(fit: Estimate) -> Floats:
    own = fit.covariance.diagonal()
    return (own[:, None] + own - 2 * fit.covariance) * (fit.group[:, None] == fit.group)
