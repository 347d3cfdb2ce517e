"""How much longer a test is likely to run."""

import numpy as np

from experiments.durations import own_day
from experiments.stats.aggregates.arrays import divide
from experiments.stats.aggregates.cells import FIELDS, Cells, Floats
from experiments.stats.decision.reviews import Review, review
from experiments.stats.estimation.estimates import Estimate

HORIZONS = 16
DRAWS = 2_000


def days_remaining(latest: Review, effects: Floats, units_a_day: float) -> float:
    """The days until the method would stop, if traffic and the effects stay as they are now.

    The test is played forward without noise, in steps that grow, so that its weights move as they
    would. `effects` are in the metric's own direction.
    """
    plan, look, fit = latest.plan, latest.look, latest.look.fit
    left = max(plan.max_days - float(look.days), 0)
    step = own_day(plan.max_days)
    if latest.waiting or left <= step:
        return left
    if latest.progress >= 1:
        return min(float(latest.days_to_wait), left)
    means = fit.level + effects - np.average(effects, weights=fit.count)
    cells, times, weights, before = look.cells, look.changes.times, latest.weights, 0.0
    rng = np.random.default_rng(0)
    for ahead in step * np.unique(np.ceil(np.geomspace(1, left / step, HORIZONS))):
        lengths = np.full(round((ahead - before) / step), step, dtype=float)
        coming = np.outer(lengths, units_a_day * weights)
        count = np.concatenate([np.zeros((times.periods, cells.arms)), coming])
        cells = _with_expected(cells, count, means, fit)
        times = times.followed_by(lengths, look.arm_days + before)
        later = review(
            plan,
            cells,
            look.days + ahead,
            rng,
            DRAWS,
            times=times,
            active=latest.active,
            arm_days=look.arm_days + ahead,
        )
        if later.progress >= 1:
            return min(float(ahead + later.days_to_wait), left)
        weights, before = later.weights, ahead
    return left


def _with_expected(cells: Cells, count: Floats, means: Floats, fit: Estimate) -> Cells:
    """The cells, with `count` more units at exactly those means. It may have more periods."""
    mean = means - cells.offset
    nonzero = divide(cells.nonzero.sum(), cells.count.sum())
    sums = np.array([count, count * mean, count * (fit.variance + mean**2), count * nonzero])
    sums[:, : len(cells.count)] += [getattr(cells, name) for name in FIELDS]
    return Cells(sums[0], sums[1], sums[2], sums[3], cells.offset)
