"""What a method sees when it weighs arms or decides."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from experiments.stats.aggregates.arrays import divide, normalise, pick
from experiments.stats.aggregates.cells import FIELDS, Cells, Flags, Floats, Indices
from experiments.stats.aggregates.times import INSTANT, WEEK
from experiments.stats.estimation.changes import Changes
from experiments.stats.estimation.estimates import Estimate, estimate
from experiments.stats.estimation.evidence import evidence
from experiments.stats.estimation.lasting import Lasting, lasting_effects
from experiments.stats.estimation.posteriors import Contest, Noise, Posterior, posterior, wide_prior

from .settings import Settings

# The share of a proof's log evidence that must stand with no block off.
CAUTIOUS_PROOF = 0.85


@dataclass(frozen=True)
class Look:
    """One look at the data, signed so that more is better. Figures are computed when read."""

    plan: Settings
    cells: Cells  # those that `fit` is from
    closed: Cells
    fit: Estimate  # of effects that are taken to be steady
    changes: Changes
    active: Flags
    days: Floats
    arm_days: Floats
    closed_days: Floats  # the days whose units' windows have closed
    noise: Noise

    @property
    def prior_sd(self) -> Floats:
        return wide_prior(self.fit, self.plan.practical_difference)

    @cached_property
    def lasting(self) -> Lasting:
        plan, higher = self.plan, self.plan.higher_is_better
        fit = self.fit.facing(higher)  # turned back to the metric's own direction
        found = lasting_effects(
            self.cells, fit, self.changes, plan.practical_difference, plan.shared_parts
        )
        return found.facing(higher)

    @cached_property
    def contest(self) -> Contest:
        """Between the lasting effects."""
        return Contest(self.lasting.belief, self.active, self.noise)

    @cached_property
    def steady_contest(self) -> Contest:
        """Between the effects so far, which is what textbook weights follow."""
        if self.plan.shared_parts is None:
            return Contest(posterior(self.fit, self.prior_sd), self.active, self.noise)
        steady = self.lasting.belief.parts
        return Contest(Posterior(steady.mean[0], steady.covariance[0]), self.active, self.noise)

    @property
    def chance_best(self) -> Floats:
        known = np.asarray(self.fit.information.any((-2, -1)))[..., None]
        return np.where(known, self.contest.chance_best, normalise(self.active))

    @property
    def expected_loss(self) -> Floats:
        return self.contest.expected_loss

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
        """It must pass on the changes that have shown, and nearly so if any may be hidden."""
        likeliest, cautious = (
            evidence(fit, arm, self.plan.practical_difference, self.plan.alpha)
            for fit in (self.lasting.likeliest, self.lasting.cautious)
        )
        return np.minimum(likeliest, cautious / CAUTIOUS_PROOF)

    def has_shown_a_gain(self, arm: Indices) -> Flags:
        """Whether its lasting lift is clear of zero, and so is a lift that was really measured.

        While a resistance fades, the lasting lift is a forecast, and too hopeful if the fade ends
        early. So the arm must also have led over the whole test, or over its last week.
        """

        def is_above_zero(fit: Estimate) -> Flags:
            low, _ = posterior(fit, self.prior_sd).interval()
            return pick(low, arm) > 0

        lately = estimate(self._last_week).facing(self.plan.higher_is_better)
        was_measured = is_above_zero(self.fit) | is_above_zero(lately)
        return is_above_zero(self.lasting.cautious) & was_measured

    @property
    def _last_week(self) -> Cells:
        """The cells, emptied of the periods that ended a week or more before the last one did."""
        cells = self.cells
        end = self.changes.times.end[..., : cells.count.shape[-2]]
        latest = np.max(end * cells.count.any(-1), -1, keepdims=True, initial=0)
        kept = (end > latest - WEEK + INSTANT)[..., None]
        return replace(cells, **{name: getattr(cells, name) * kept for name in FIELDS})
