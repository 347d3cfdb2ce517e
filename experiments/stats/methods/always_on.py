"""Never stop: follow whichever arm is best now."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from experiments.stats.aggregates.arrays import divide, normalise
from experiments.stats.aggregates.cells import Cells, Floats
from experiments.stats.always_on.falls import Falls, Lateness, find_falls
from experiments.stats.always_on.memory import Memory
from experiments.stats.always_on.steering import earned_weights
from experiments.stats.always_on.stretches import Scale
from experiments.stats.always_on.tracking import EVERYONE, Terms, Tracker
from experiments.stats.estimation.estimates import estimate
from experiments.stats.estimation.posteriors import Contest, Mixture

from .common.looks import Look
from .common.method import FLOOR, Choice, Method

# What is learned is taken to pay for as long as the rows that are read have run, and these more.
UPDATES_AHEAD = 24
PACE_ROWS = 24  # the latest, which give the traffic of an update


@dataclass(frozen=True)
class MovingLook(Look):
    """At the rows and arms in `memory`. Effects are as they stand now, in the scale's units."""

    memory: Memory
    lateness: Lateness

    @cached_property
    def scale(self) -> Scale:
        return Scale(self.fit, 1 if self.plan.higher_is_better else -1)

    @cached_property
    def open_share(self) -> Floats:
        units = self.cells.count.sum(-1)
        still_open = units.copy()
        still_open[..., : self.closed.count.shape[-2]] -= self.closed.count.sum(-1)
        return np.round(np.clip(divide(still_open, units), 0, 1), 2)

    @cached_property
    def falls(self) -> Falls:
        lengths = self.changes.times.length
        return find_falls(self.cells, self.scale, lengths, self.open_share, self.lateness)

    @cached_property
    def belief(self) -> Mixture:
        return self.track(self.cells[..., None, :, :], EVERYONE)

    @cached_property
    def contest(self) -> Contest:
        return Contest(self.belief, self.active, self.noise)

    @property
    def chance_best(self) -> Floats:
        known = self.fit.ready[..., None]
        return self.memory.widened(
            np.where(known, self.contest.chance_best, normalise(self.active))
        )

    @property
    def expected_loss(self) -> Floats:
        return self.memory.widened(self.contest.expected_loss * self.scale.unit[..., None])

    def means_given(self, effects: Floats, served: Floats) -> Floats:
        """One run's arm means, where units that are shared out by `served` have today's level.

        That is the level of the latest closed windows or, with too few of those, of all units.
        """
        lately = estimate(self.closed[-PACE_ROWS:])
        level, scale = lately.level if lately.ready else self.fit.level, self.scale
        if not scale.is_relative:
            apart = effects - np.vecdot(served, effects)[..., None]
            return level + scale.sign * scale.unit * apart
        factors = np.exp(scale.upward * effects)
        return level * divide(factors, np.vecdot(served, factors)[..., None])

    def track(self, cells: Cells, terms: Terms) -> Mixture:
        """For these same units, shaped (..., contexts, rows, arms)."""
        levels, times = self.scale.levels(self.cells), self.changes.times
        doubt, delay_days = self.falls.doubt, self.lateness.delay_days
        tracker = Tracker(
            cells, self.open_share, levels, times, self.scale, doubt, terms, delay_days
        )
        return tracker.coefficients

    def earned(self, belief: Mixture, reach: Floats | float = 1.0) -> Floats:
        """`reach` is the share of the traffic that the belief is about."""
        lengths = np.maximum(self.changes.times.length, 1e-9)
        lately = lengths[..., -PACE_ROWS:]
        units = self.cells.count[..., -PACE_ROWS:, :].sum((-2, -1))
        daily = divide(units, lately.sum(-1)) * self.scale.information * reach
        fallen = np.sqrt(self.falls.doubt[..., -1:, :].sum((-2, -1)))
        daily = daily * np.exp(-fallen)  # a lower level tells less
        update_days = lately.sum(-1) / max(lately.shape[-1], 1)
        ahead = lengths.sum(-1) + UPDATES_AHEAD * update_days
        active = np.broadcast_to(self.active, belief.mean.shape)
        return earned_weights(belief, active, *map(np.asarray, (daily, update_days, ahead)))


def weigh(look: Look) -> Floats:
    assert isinstance(look, MovingLook)
    return look.earned(look.belief)


def choose(look: Look) -> Choice:
    return Choice(look.contest.leader, np.zeros(look.days.shape))


METHOD = Method(
    label="Keep optimising",
    summary="Never stops. It follows the arm that is best now, and learns how fast that changes.",
    position=8,
    parameters={"floor": replace(FLOOR, default=0.001)},
    weigh=weigh,
    choose=choose,
    ends=False,
)
