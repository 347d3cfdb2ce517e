"""What every check is given."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from experiments.metrics.measurements import Measurement
from experiments.metrics.tallies import Marks
from experiments.models import Experiment, Period
from experiments.results.arrival import Arrival
from experiments.stats.aggregates.cells import Floats


@dataclass(frozen=True)
class Checkup:
    experiment: Experiment
    primary: Measurement
    periods: Sequence[Period]
    days: float
    guarded: Sequence[Measurement]
    secondary: Sequence[Measurement]
    marks: Marks
    would_ship: bool  # the review has settled on a treatment
    arrival: Arrival

    @property
    def weights(self) -> Floats:
        return weights_of(self.periods, len(self.primary.arms))


def weights_of(periods: Iterable[Period], arms: int) -> Floats:
    """Shaped (periods, arms), with zeros for an arm that was not yet there."""
    return np.array([(period.weights + [0.0] * arms)[:arms] for period in periods])
