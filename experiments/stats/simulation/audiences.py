"""Made-up traffic in which the best arm may differ between contexts, and one run of it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from experiments.errors import BadSetting
from experiments.stats.aggregates.arrays import normalise, only
from experiments.stats.aggregates.cells import Cells, Floats, Indices
from experiments.stats.aggregates.times import Times
from experiments.stats.contexts.personalised import Personalised, personalise
from experiments.stats.decision.plans import Plan

from .traffic import Sampler, Traffic


@dataclass(frozen=True, kw_only=True)
class Audience:
    """`traffic` has a row of means for each context, and may have one of novelty and so on."""

    traffic: Traffic
    contexts: Indices  # (contexts, attributes)
    shares: Floats  # of the units: (contexts) or, where the mix moves, (days, contexts)
    ordered: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        if not len(self.traffic.truth) == len(self.contexts) == np.shape(self.shares)[-1]:
            raise BadSetting("means", "must have a row, and a share, for each context.")
        if self.traffic.steps_a_day != 1 or self.traffic.starts.any():
            raise BadSetting("traffic", "must be updated daily, with no late arms, to personalise.")

    @cached_property
    def daily_shares(self) -> Floats:
        return normalise(np.broadcast_to(self.shares, (self.traffic.steps, len(self.contexts))))

    def shortfall(self, arms: Indices, higher_is_better: bool = True) -> float:
        """What a unit of the last week loses for good on these arms, against its best."""
        worth = self.traffic.truth * (1 if higher_is_better else -1)
        lost = worth.max(-1) - worth[np.arange(len(worth)), arms]
        return float(self.daily_shares[-7:].mean(0) @ lost)


class Seen(NamedTuple):
    """What the nightly job would know. Cells are shaped (periods, contexts, arms)."""

    days: int
    cells: Cells
    early: Cells | None


class Step(NamedTuple):
    weights: Floats  # (contexts, arms)
    verdict: str = "collecting"


class Run(NamedTuple):
    verdict: str
    days: int  # to the verdict, or all the traffic's days
    daily_cost: Floats  # against giving each context the arm that is best for it on that day
    arms: Indices  # the one that each context got most of at the end


def play_audience(
    decide: Callable[[Seen], Step],
    first_weights: Floats,
    audience: Audience,
    rng: np.random.Generator,
    *,
    higher_is_better: bool = True,
    every: int = 1,
) -> Run:
    """Update after `every` days until a verdict, and keep its weights for the days that remain."""
    traffic = audience.traffic
    shape, delay = traffic.truth.shape, int(traffic.delay)
    sampler, everyone = Sampler(traffic, shape[0], rng), np.arange(shape[0])
    finished, shown = np.zeros((2, 4, -(-traffic.steps // every), *shape))
    step, days = Step(np.broadcast_to(first_weights, shape)), traffic.steps
    daily_cost = np.zeros(traffic.steps)
    for day in range(traffic.steps):
        worth = traffic.means_at(day) * (1 if higher_is_better else -1)
        served = audience.daily_shares[day, :, None] * step.weights
        daily_cost[day] = traffic.units[day] * np.vdot(served, worth.max(-1)[:, None] - worth)
        if step.verdict != "collecting":
            continue
        count = rng.multinomial(traffic.units[day], normalise(served.ravel())).reshape(shape)
        period, days = day // every, day + 1
        at_last, at_first = sampler.draw(day, everyone, count)
        finished[:, period] += at_last
        shown[:, period] += at_first
        if days % every and days < traffic.steps:
            continue
        closed = max(period + 1 + -delay // every, 0)
        shown[:, :closed] = finished[:, :closed]
        early = Cells(*shown[:, : period + 1]) if delay else None
        step = decide(Seen(days, Cells(*finished[:, :closed]), early))
    return Run(step.verdict, days, daily_cost, step.weights.argmax(-1))


def personalise_seen(
    plan: Plan, audience: Audience, seen: Seen, rng: np.random.Generator, draws: int
) -> Personalised:
    traffic = audience.traffic
    periods = len((seen.early or seen.cells).count)
    times = Times.filling(periods, seen.days, np.full(traffic.arms, seen.days), traffic.launched)
    return personalise(
        plan,
        seen.cells,
        audience.contexts,
        seen.days,
        rng,
        draws,
        ordered=audience.ordered,
        early=seen.early,
        # A first update may come after several days, and must still doubt a novelty.
        times=replace(times, is_pooled=False),
    )


def next_step(result: Personalised) -> Step:
    """The weights or, after a verdict, what would be shipped."""
    if result.verdict == "collecting":
        return Step(result.weights)
    arms = np.full(len(result.weights), max(result.arm, 0))
    if result.verdict == "rule":
        arms = result.findings.rule.arms(result.findings.contexts)
    return Step(only(arms, len(result.active)) * 1.0, result.verdict)
