"""How much longer a test is likely to run."""

from dataclasses import replace

import numpy as np

from experiments.stats.aggregates.arrays import add_diagonal, divide
from experiments.stats.aggregates.cells import Floats
from experiments.stats.estimation.estimates import Estimate

from .reviews import Review

HORIZONS = 16
DRAWS = 2_000


def days_remaining(review: Review, effects: Floats, units_a_day: float) -> float:
    """The days until the method would stop, if traffic and the effects stay as they are now."""
    look, fit = review.look, review.look.fit
    left = max(look.plan.max_days - float(look.days), 0)
    if review.waiting or left <= 1:
        return left
    if review.progress >= 1:
        return min(float(review.days_to_wait), left)
    ahead = np.unique(np.ceil(np.geomspace(1, left, HORIZONS)))
    units = units_a_day * review.weights
    weight = divide(units, fit.variance)
    daily = add_diagonal(-np.outer(weight, divide(weight, weight.sum())), weight)

    def repeat(values: np.ndarray) -> np.ndarray:
        return np.broadcast_to(values, (len(ahead), *values.shape))

    future = Estimate(
        information=fit.information + ahead[:, None, None] * daily,
        score=fit.score + np.outer(ahead, daily @ effects),
        count=fit.count + np.outer(ahead, units),
        variance=repeat(fit.variance),
        pooled_variance=repeat(fit.pooled_variance),
        level=repeat(fit.level),
        scale=repeat(fit.scale),
        informative=repeat(fit.informative),
    )
    later = replace(
        look,
        fit=future,
        active=repeat(look.active),
        days=look.days + ahead,
        noise=look.noise[:, :: max(1, look.noise.shape[1] // DRAWS)],
    )
    stops = ahead[review.plan.rules.choose(later).progress >= 1]
    return float(min(max(stops.min(initial=left), review.days_to_wait), left))
