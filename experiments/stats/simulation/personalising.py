"""One audience played with and without personalising."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import mean, median

import numpy as np

from experiments.stats.aggregates.arrays import only
from experiments.stats.aggregates.cells import FIELDS, Cells
from experiments.stats.aggregates.times import Times
from experiments.stats.decision.plans import Plan
from experiments.stats.decision.reviews import review
from experiments.stats.methods.common.weights import initial_weights

from .audiences import Audience, Seen, Step, next_step, personalise_seen, play_audience

DRAWS = 300
MOST_UPDATES = 20


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """Averages over the runs. `cost` is against giving each context its own best arm."""

    cost: float
    median_days: float
    on_a_rule: float  # the share of runs that end on one
    shortfall: float  # what a unit goes on losing after the end
    runs: int
    update_days: int


def compare_personalising(
    plan: Plan, audience: Audience, runs: int, rng: np.random.Generator
) -> tuple[Outcome, Outcome]:
    """The outcome when personalised, and that of one arm for everyone."""

    def personalised(seen: Seen) -> Step:
        return next_step(personalise_seen(plan, audience, seen, rng, DRAWS))

    def one_arm(seen: Seen) -> Step:
        return _step_for_everyone(plan, audience, seen, rng)

    return _play(personalised, plan, audience, runs, rng), _play(one_arm, plan, audience, runs, rng)


def _play(
    decide: Callable[[Seen], Step],
    plan: Plan,
    audience: Audience,
    runs: int,
    rng: np.random.Generator,
) -> Outcome:
    first, higher = initial_weights(plan, audience.traffic.arms), plan.higher_is_better
    every = math.ceil(audience.traffic.days / MOST_UPDATES)
    played = [
        play_audience(decide, first, audience, rng, higher_is_better=higher, every=every)
        for _ in range(runs)
    ]
    return Outcome(
        cost=mean(float(run.daily_cost.sum()) for run in played),
        median_days=median(run.days for run in played),
        on_a_rule=mean(run.verdict == "rule" for run in played),
        shortfall=mean(audience.shortfall(run.arms, higher) for run in played),
        runs=runs,
        update_days=every,
    )


def _step_for_everyone(
    plan: Plan, audience: Audience, seen: Seen, rng: np.random.Generator
) -> Step:
    """All contexts have the same weights, so their cells can simply be added up."""
    traffic = audience.traffic
    cells, early = _added_up(seen.cells), seen.early and _added_up(seen.early)
    periods, arm_days = len((early or cells).count), np.full(traffic.arms, seen.days)
    times = replace(Times.filling(periods, seen.days, arm_days, traffic.launched), is_pooled=False)
    found = review(plan, cells, seen.days, rng, DRAWS, early=early, times=times)
    weights = found.weights
    if found.verdict != "collecting":
        weights = only(np.maximum(found.arm, 0), traffic.arms) * 1.0
    return Step(np.tile(weights, (len(audience.contexts), 1)), str(found.verdict))


def _added_up(cells: Cells) -> Cells:
    return replace(cells, **{name: getattr(cells, name).sum(1) for name in FIELDS})
