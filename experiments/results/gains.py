"""What moving traffic has earned."""

from collections.abc import Sequence

import numpy as np
from django.db.models import Q

from experiments.models import Arm, Experiment, Period
from experiments.stats import METHODS
from experiments.stats.aggregates.arrays import normalise
from experiments.stats.aggregates.cells import Floats

# The experiments whose method may have moved traffic.
MOVED = Q(
    method__in=[name for name, method in METHODS.items() if method.adaptive], period__number__gt=1
)


def has_moved(experiment: Experiment) -> bool:
    period = experiment.period
    return METHODS[experiment.method].adaptive and period is not None and period.number > 1


def gain_from_moving(
    periods: Sequence[Period], arms: Sequence[Arm], units: Floats, effects: Floats
) -> float:
    """The gain over the split that the test began with, given each period's `units`.

    It reads the weights, never the arms' counts: which arm chance gave a few more units is no
    gain or loss of the method's. An added arm would have had an even share.
    """
    first = np.full(len(arms), 1 / len(periods[0].weights))
    first[: len(periods[0].weights)] = periods[0].weights
    moved_units = np.zeros(len(arms))
    for period, count in zip(periods, units, strict=True):
        size = len(period.weights)
        present = [not (arm.retired_at and arm.retired_at <= period.started_at) for arm in arms]
        unmoved = normalise((first * present)[:size])
        moved_units[:size] += count * np.round(period.weights - unmoved, 9)
    return float(moved_units @ effects) or 0.0  # never minus zero
