"""What a rule is worth, from draws of the effects.

The rule was picked on these same data. But the draws come from a prior whose size the data chose,
which has already shrunk each context's luck away, so picking adds no bias of its own.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from experiments.stats.aggregates.cells import Flags, Floats, Indices
from experiments.stats.estimation.posteriors import WIDEN
from experiments.stats.results import Interval

from .rules import Group, Rule


@dataclass(frozen=True)
class Gain:
    """What a unit gains from the rule, against the best single arm. More is better."""

    arm: int  # the likeliest best single arm
    lift: float
    interval: Interval
    relative_lift: float | None = None
    relative_lift_interval: Interval | None = None


@dataclass(frozen=True)
class Prospects:
    drawn: Floats  # (contexts, arms, draws): effects, times each context's share of the traffic
    level: Floats  # (contexts, arms): mean outcomes, times the same share
    served: Floats  # (contexts, arms): each arm's share of a context's units so far
    share: Floats
    contexts: Indices
    active: Flags
    sign: int  # -1 where less is better
    alpha: float

    @property
    def left_to_learn(self) -> float:
        """What a unit is expected to lose on its context's leader, against its best arm."""
        return float(self._best_each.mean() - self.drawn.mean(-1)[:, self.active].max(1).sum())

    @cached_property
    def most_gain(self) -> float:
        """What a unit is expected to gain from its context's best arm, over the best single arm."""
        return float((self._best_each - self._best_single).mean())

    def gain(self, rule: Rule) -> Gain:
        """Each draw is held against its own best single arm, so that pick's luck is gone too."""
        served = self.drawn[np.arange(len(self.drawn)), rule.arms(self.contexts)]
        gains = served.sum(0) - self._best_single
        gain = Gain(rule.fallback, *self._summarise(gains))
        level = self._level_of(rule.fallback, self.share > 0)
        if level.min() <= 0:
            return gain
        lift, interval = self._summarise(gains / level)
        return replace(gain, relative_lift=lift, relative_lift_interval=interval)

    def describe(self, rule: Rule) -> Rule:
        """The rule with each group's figures."""
        group_of = rule.group_of(self.contexts)
        return Rule(
            tuple(self._describe(group, group_of == at) for at, group in enumerate(rule.groups))
        )

    def _describe(self, group: Group, members: Flags) -> Group:
        share = float(self.share[members].sum())
        if not share:
            return group
        drawn = self.drawn[members].sum(0)
        chance = float((drawn[group.arm] >= drawn[self.active].max(0)).mean())
        group = replace(group, share=share, chance=chance)
        control = self._level_of(0, members)
        if not group.arm or control.min() <= 0:
            return group
        lift, interval = self._summarise(self.sign * (drawn[group.arm] - drawn[0]) / control)
        return replace(group, lift=lift, interval=interval)

    def _level_of(self, arm: int, members: Flags) -> Floats:
        """By draw. What was served is well known, so an arm's level errs as its gap from that."""
        drawn = self.drawn[members]
        gap = drawn[:, arm].sum(0) - np.tensordot(self.served[members], drawn, 2)
        return self.level[members, arm].sum() + self.sign * (gap - gap.mean())

    @property
    def _best_each(self) -> Floats:
        return self.drawn[:, self.active].max(1).sum(0)

    @property
    def _best_single(self) -> Floats:
        return self.drawn.sum(0)[self.active].max(0)

    def _summarise(self, draws: Floats) -> tuple[float, Interval]:
        mean = draws.mean()
        low, high = mean + WIDEN * (np.quantile(draws, [self.alpha / 2, 1 - self.alpha / 2]) - mean)
        return float(mean), (float(low), float(high))
