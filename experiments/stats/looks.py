"""What a method sees when it weighs arms or decides."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from .arrays import divide
from .cells import Cells, Flags, Floats, Indices
from .estimates import Estimate
from .evidence import evidence
from .posteriors import Contest, Noise, posterior, wide_prior

if TYPE_CHECKING:
    from .plans import Plan


@dataclass(frozen=True)
class Look:
    """One look at the data, signed so that more is better. Figures are computed when read."""

    plan: "Plan"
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
