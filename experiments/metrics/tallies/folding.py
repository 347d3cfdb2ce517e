"""A query's sums by period, turned into sums by fold."""

import numpy as np

from experiments.models import Period
from experiments.stats.aggregates.cells import Floats
from experiments.stats.aggregates.folds import fold
from experiments.stats.aggregates.moments import ARM, PERIOD, Moments

PERIODS_NAMED = 2_000


def fold_periods(experiment_id: int, moments: Moments) -> Moments:
    """A fold's groups carry the index of its first period."""
    numbers = (np.unique(moments.keys[PERIOD]) + 1).tolist()
    if not numbers:
        return moments
    periods = Period.objects.filter(experiment=experiment_id)
    wanted = periods.filter(number__range=(numbers[0], numbers[-1]), fold__isnull=False)
    if len(numbers) <= PERIODS_NAMED:
        wanted = wanted.filter(number__in=numbers)
    folded = list(wanted.values_list("number", "fold", "weights"))
    if not folded:
        return moments
    own_numbers, folds, weights = zip(*folded, strict=True)
    firsts = periods.filter(fold=None, number__range=(folds[0], folds[-1]))
    first_weights = dict(firsts.values_list("number", "weights"))
    arms = max(moments.keys[ARM].max() + 1, *map(len, weights))
    return fold(
        moments,
        np.array(own_numbers) - 1,
        np.array(folds) - 1,
        _padded(list(weights), arms),
        _padded([first_weights[number] for number in folds], arms),
    )


def _padded(weights: list[list[float]], arms: int) -> Floats:
    return np.array([row + [0.0] * (arms - len(row)) for row in weights])
