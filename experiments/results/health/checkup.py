"""What every check is given."""

from collections.abc import Sequence
from dataclasses import dataclass

from experiments.metrics.measurements import Measurement
from experiments.models import Experiment, Period


@dataclass(frozen=True)
class Checkup:
    experiment: Experiment
    primary: Measurement
    periods: Sequence[Period]
    days: float
