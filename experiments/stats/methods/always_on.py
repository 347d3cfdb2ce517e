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
LEVEL_OUTCOMES = 50
# A starved arm's ratio to a fallen leader can be far out, so its mean is kept within this many
# times the level.
HIGHEST_MEAN = 2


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

    @property
    def means_now(self) -> Floats:
        """One run's arm means, at the level of the latest closed windows, if enough have closed."""
        closed = self.closed[self.closed.count.any(-1)]
        spans = (closed[-1:], closed[-PACE_ROWS:])
        cells = next((one for one in spans if one.nonzero.sum() >= LEVEL_OUTCOMES), self.cells)
        served = normalise(cells.count.sum(0))
        return self.means_given(self.belief.mean, served, estimate(cells).level)

    def means_given(self, effects: Floats, served: Floats, level: Floats) -> Floats:
        """One run's arm means, where units that were shared out by `served` had this level."""
        scale, level = self.scale, level[..., None]
        if not scale.is_relative:
            apart = effects - np.vecdot(served, effects)[..., None]
            return level + scale.sign * scale.unit * apart
        factors = np.exp(scale.upward * effects)
        most = HIGHEST_MEAN * np.maximum(abs(level), scale.unit)
        return np.clip(level * divide(factors, np.vecdot(served, factors)[..., None]), -most, most)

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
