"""The arms and periods that an update reads: all of them, unless the experiment never ends."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from django.db.models import Q

from experiments.metrics.ledger import Ledger
from experiments.models import Arm, Experiment, Period
from experiments.stats.aggregates.folds import FIRST_SURPLUS, REFERENCE
from experiments.stats.aggregates.moments import ARM, Moments
from manyarm_rules.contexts import ContextWeights


@dataclass(frozen=True)
class Scope:
    """Where not all are read, `arms` are numbered afresh from 0, and the weights of `periods`
    follow them. The control comes first, then the other live arms, then the last to retire.
    Neither may then be saved whole."""

    arms: list[Arm]
    periods: list[Period]  # the first of each fold
    indices: list[int] | None = None  # the arms' own
    arms_ever: int = 0

    @classmethod
    def of(cls, experiment: Experiment) -> Self:
        periods = experiment.periods.filter(fold=None)
        if not experiment.is_always_on:
            return cls(periods=list(periods), arms=list(experiment.arms.all()))
        recent = list(periods.filter(number__gte=Ledger.of(experiment).first_period))
        arms = list(
            experiment.arms.filter(Q(retired_at=None) | Q(retired_at__gte=recent[0].started_at))
        )
        live = experiment.live_arms(arms)
        arms = live + sorted((arm for arm in arms if arm.retired_at), key=_retirement, reverse=True)
        scope = cls(arms, recent, [arm.index for arm in arms], len(recent[-1].weights))
        for place, arm in enumerate(arms):
            arm.index = place
        for period in recent:
            period.weights = scope.narrow(period.weights)
            if period.contexts:
                rows = list(map(scope.narrow, period.contexts["weights"]))
                period.contexts = period.contexts | {"weights": rows}
        return scope

    def of_tally(self, tally: Moments) -> Moments:
        tally = tally.by_fold([period.number - 1 for period in self.periods])
        if self.indices is None:
            return tally
        arm = tally.keys[ARM]
        is_surplus = arm <= FIRST_SURPLUS
        index = np.where(is_surplus, FIRST_SURPLUS - arm, arm)
        places = np.full(max(index.max(initial=0), *self.indices) + 1, -1)
        places[self.indices] = np.arange(len(self.indices))
        keys, place = tally.keys.copy(), places[index]
        keys[ARM] = np.select([is_surplus, arm == REFERENCE], [FIRST_SURPLUS - place, arm], place)
        return replace(tally, keys=keys).where((place >= 0) | (arm == REFERENCE))

    def narrow(self, weights: Sequence[float]) -> list[float]:
        if self.indices is None:
            return list(weights)
        return [weights[index] if index < len(weights) else 0.0 for index in self.indices]

    def widen(self, values: Sequence[Any], blank: float | None = 0.0) -> list[Any]:
        """By the arms' own indices, from figures for the first of `arms`."""
        if self.indices is None:
            return list(values)
        wide = [blank] * max(self.arms_ever, max(self.indices) + 1)
        for index, value in zip(self.indices, values, strict=False):
            wide[index] = value
        return wide

    def widen_contexts(self, contexts: ContextWeights) -> ContextWeights:
        return contexts | {"weights": list(map(self.widen, contexts["weights"]))}


def _retirement(arm: Arm) -> tuple[Any, int]:
    return arm.retired_at, arm.index
