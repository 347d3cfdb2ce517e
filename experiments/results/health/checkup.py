"""What every check is given."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from experiments.metrics.context_measurements import ContextMeasurement
from experiments.metrics.measurements import Measurement
from experiments.metrics.tallies import Marks
from experiments.models import Experiment, Period
from experiments.results.arrival import Arrival
from experiments.stats.aggregates.arrays import normalise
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
    chosen: int  # the arm that it has settled on, or -1
    arrival: Arrival
    weights_by_context: Floats | None = None  # (periods, contexts, arms), where personalised

    @property
    def weights(self) -> Floats:
        """Each arm's due share of each period's units, given the contexts that they came in."""
        weights = weights_of(self.periods, len(self.primary.arms))
        if self.weights_by_context is None:
            return weights
        due = self.due_by_context.sum(1)
        return np.where(due.any(-1, keepdims=True), normalise(due), weights)

    @property
    def due_by_context(self) -> Floats:
        """The units that the weights should have given, shaped (periods, contexts, arms)."""
        assert isinstance(self.primary, ContextMeasurement)
        return self.primary.counts_by_context.sum(-1, keepdims=True) * self.weights_by_context


def weights_of(periods: Iterable[Period], arms: int) -> Floats:
    """Shaped (periods, arms), with zeros for an arm that was not yet there."""
    return np.array([(period.weights + [0.0] * arms)[:arms] for period in periods])
