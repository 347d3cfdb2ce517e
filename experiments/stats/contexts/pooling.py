"""Cells by context, for code that knows only periods."""

from dataclasses import replace

import numpy as np

from experiments.stats.aggregates.arrays import add_diagonal, divide, normalise
from experiments.stats.aggregates.cells import FIELDS, Cells, Floats, Indices
from experiments.stats.estimation.estimates import Estimate, estimate

from .traffic import Evidence, find_unevenness


def pool_contexts(cells: Cells, contexts: Indices | None = None) -> Cells:
    """(periods, arms) cells that say what comparing arms within each context says, and no more.

    Plain sums would credit an arm with the level of the contexts that it was given. And units
    that had no rival in their context tell nothing, so the counts are smaller than the true ones.
    Given the `contexts`' codes, lifts that differ by an attribute are weighed by the traffic.
    """
    sums = replace(cells, **{name: getattr(cells, name).sum(1) for name in FIELDS})
    if np.count_nonzero(cells.count.any((0, 2))) <= 1:
        return sums
    within = estimate(cells[cells.count.any(-1)])
    precision = divide(1, within.variance) if within.variance.all() else np.ones(cells.arms)
    weight = cells.count * precision
    level, residual = _fit_levels(cells, within.difference, precision)
    effects, known = within.difference, _variances_of_differences(within)
    if contexts is not None and within.ready and within.variance.all():
        sd = float(np.sqrt(within.pooled_variance))
        score, units = residual.sum(0) * precision, cells.count.sum((0, 2))
        if uneven := find_unevenness(Evidence(_information(weight), score, units, sd), contexts):
            effects = effects + uneven.shift
            known = np.maximum(known, _between(uneven.covariance) * (known > 0))
            level, residual = _fit_levels(cells, effects + uneven.excess, precision)
    period_level = divide(np.vecdot(level, cells.count.sum(-1)), sums.count.sum(-1))

    alone = _overlap(weight.sum(1))
    kept = np.where(alone > 0, divide(_overlap(weight).sum(1), alone), 1)
    count = kept * sums.count
    total = count * (period_level[:, None] + effects) + residual.sum(1)
    if np.allclose(sums.total + sums.offset * sums.count, sums.nonzero, rtol=1e-9, atol=0):
        hits = total + cells.offset * count
        pooled = Cells(count, hits, hits, hits)
    else:
        spread = sums.total_squares - sums.total * divide(sums.total, sums.count)
        squares = kept * spread + total * divide(total, count)
        pooled = Cells(count, total, squares, kept * sums.nonzero, cells.offset)
    return _no_surer_than(known, pooled)


def _fit_levels(cells: Cells, effects: Floats, precision: Floats) -> tuple[Floats, Floats]:
    """The level of each context in each period, and what is left of each cell's total."""
    beyond_effects = cells.total - cells.count * effects
    level = divide(beyond_effects @ precision, cells.count @ precision)
    return level, beyond_effects - cells.count * level[..., None]


def _information(weight: Floats) -> Floats:
    """What each context tells of its arms' differences: (contexts, arms, arms)."""
    by_context = weight.swapaxes(0, 1)
    return add_diagonal(-normalise(by_context).mT @ by_context, weight.sum(0))


def _overlap(weight: Floats) -> Floats:
    """What each cell tells of its arm against the others in its row."""
    return weight * (1 - divide(weight, weight.sum(-1, keepdims=True)))


def _no_surer_than(known: Floats, pooled: Cells) -> Cells:
    """Two arms may each have had rivals, yet seldom have met each other."""
    claimed = _variances_of_differences(estimate(pooled))
    ratio = np.where((claimed > 0) & (known > 0), divide(claimed, known), 1)
    kept = np.minimum(ratio.min(-1), 1)
    return replace(pooled, **{name: getattr(pooled, name) * kept for name in FIELDS})


def _variances_of_differences(fit: Estimate) -> Floats:
    return _between(fit.covariance) * (fit.group[:, None] == fit.group)


def _between(covariance: Floats) -> Floats:
    own = covariance.diagonal()
    return own[:, None] + own - 2 * covariance
