"""What every check is given."""

from collections.abc import Sequence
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
        """Shaped (periods, arms), with zeros for an arm that was not yet there."""
        weights = np.zeros_like(self.primary.counts)
        for row, period in zip(weights, self.periods, strict=True):
            row[: len(period.weights)] = period.weights
        return weights
