"""What moving traffic has earned."""

from collections.abc import Sequence

import numpy as np
from django.db.models import Q

from experiments.models import Arm, Experiment, Period
from experiments.stats import ALL_METHODS
from experiments.stats.aggregates.arrays import normalise
from experiments.stats.aggregates.cells import Floats

# The experiments whose method may have moved traffic.
MOVED = Q(
    method__in=[name for name, method in ALL_METHODS.items() if method.adaptive],
    period__number__gt=1,
)


def has_moved(experiment: Experiment) -> bool:
    period = experiment.period
    return ALL_METHODS[experiment.method].adaptive and period is not None and period.number > 1


def gain_from_moving(
    periods: Sequence[Period], arms: Sequence[Arm], units: Floats, effects: Floats
) -> float:
    """The gain over the split that the test began with, given each period's `units`.

    It reads the weights, never the arms' counts: which arm chance gave a few more units is no
    gain or loss of the method's.
    """
    moved = -unmoved_weights(periods, arms)
    for row, period in zip(moved, periods, strict=True):
        row[: len(period.weights)] += period.weights
    return float(units @ np.round(moved, 9) @ effects) or 0.0  # never minus zero


def unmoved_weights(periods: Sequence[Period], arms: Sequence[Arm]) -> Floats:
    """Each period's, had the first split been kept. An added arm would have had an even share."""
    first = np.full(len(arms), 1 / len(periods[0].weights))
    first[: len(periods[0].weights)] = periods[0].weights
    unmoved = np.zeros((len(periods), len(arms)))
    for row, period in zip(unmoved, periods, strict=True):
        size = len(period.weights)
        present = [not (arm.retired_at and arm.retired_at <= period.started_at) for arm in arms]
        row[:size] = normalise((first * present)[:size])
    return unmoved
