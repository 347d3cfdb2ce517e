"""What a method sees when it weighs arms or decides."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from experiments.stats.aggregates.arrays import divide
from experiments.stats.aggregates.cells import Cells, Flags, Floats, Indices
from experiments.stats.estimation.estimates import Estimate
from experiments.stats.estimation.evidence import evidence
from experiments.stats.estimation.posteriors import Contest, Noise, posterior, wide_prior

from .settings import Settings


@dataclass(frozen=True)
class Look:
    """One look at the data, signed so that more is better. Figures are computed when read."""

    plan: Settings
    cells: Cells  # those that `fit` is from
    closed: Cells
    fit: Estimate
    active: Flags
    days: Floats
    noise: Noise

    @property
    def prior_sd(self) -> Floats:
        return wide_prior(self.fit, self.plan.practical_difference)

    @cached_property
    def contest(self) -> Contest:
        return Contest(posterior(self.fit, self.prior_sd), self.active, self.noise)

    @property
    def period_units(self) -> Floats:
        """The units in a typical period."""
        units = self.cells.count.sum(-1)
        return divide(units.sum(-1), np.count_nonzero(units, axis=-1))

    @property
    def daily_units(self) -> Floats:
        return divide(self.fit.count.sum(-1), self.days)

    @property
    def fewest_units(self) -> Floats:
        return np.where(self.active, self.fit.count, np.inf).min(-1)

    def evidence(self, arm: Indices) -> Floats:
        return evidence(self.fit, arm, self.plan.practical_difference, self.plan.alpha)
