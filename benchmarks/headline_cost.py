"""A six-hour headline test, updated each minute, beside GrowthBook's bandit every 15 minutes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from experiments.stats import Cells, Plan, review
from experiments.stats.aggregates.arrays import normalise, only
from experiments.stats.aggregates.cells import Floats, Indices

from . import baselines
from .headline_worlds import EQUAL, HARD, HELD_OUT, MINUTES, TUNING, World
from .rate_tables import Rows, run

MINUTES_A_DAY = 24 * 60
WINDOW = 10  # minutes
PRACTICAL_SHARE = 0.05  # of the click rate
# Given the cells of closed windows and of all, and the minute: weights, verdicts and arms.
Decide = Callable[[Cells, Cells, int], tuple[Floats, np.ndarray, Indices]]


@dataclass(frozen=True)
class Outcome:
    cost: Floats  # clicks lost against the headline that is best in each minute
    verdict: np.ndarray


def play(world: World, rates: Floats, decide: Decide, every: int, seed: int) -> Outcome:
    """The chosen headline is served to all after a stop."""
    rng, (runs, _, arms), units = np.random.default_rng(seed), rates.shape, world.units
    count, clicks, unseen = np.zeros((3, runs, MINUTES // every, arms))
    weights, going = np.full((MINUTES + 2, runs, arms), 1 / arms), np.arange(runs)
    cost, verdicts = np.zeros(runs), np.full(runs, "collecting", "U12")
    for minute in range(MINUTES):
        period, rate = minute // every, rates[:, minute]
        cost += units[minute] * np.vecdot(weights[minute], rate.max(-1, keepdims=True) - rate)
        drawn = rng.multinomial(units[minute], normalise(weights[minute]))
        count[:, period] += drawn
        unseen[:, period] += rng.binomial(drawn, rate)
        recent = slice(max(minute - WINDOW, 0) // every, period + 1)
        seen_share = -np.expm1(-1 / world.click_delay) if world.click_delay else 1
        seen = rng.binomial(unseen[:, recent].astype(int), seen_share)
        clicks[:, recent] += seen
        unseen[:, recent] -= seen
        if (minute + 1) % every or not going.size:
            continue
        hits = clicks[going, : period + 1]
        early = Cells(count[going, : period + 1], hits, hits, hits)
        closed = early[:, : max(minute + 1 - WINDOW, 0) // every]
        new, verdict, arm = decide(closed, early, minute + 1)
        over = verdict != "collecting"
        weights[minute + 1 + world.lag :, going] = np.where(over[:, None], only(arm, arms), new)
        verdicts[going], going = verdict, going[~over]
    return Outcome(cost, verdicts)


def ours(world: World, method: str, rng: np.random.Generator) -> Decide:
    days = MINUTES / MINUTES_A_DAY
    difference = PRACTICAL_SHARE * world.rate
    plan = Plan(method, practical_difference=difference, min_days=days / 8, max_days=days)

    def decide(closed: Cells, early: Cells, minute: int) -> tuple[Floats, np.ndarray, Indices]:
        found = review(plan, closed, minute / MINUTES_A_DAY, rng, baselines.DRAWS, early=early)
        return found.weights, found.verdict, np.maximum(found.arm, 0)

    return decide


def growthbook(rng: np.random.Generator) -> Decide:
    def decide(closed: Cells, early: Cells, minute: int) -> tuple[Floats, np.ndarray, Indices]:
        weights = baselines.period_weighted(early, rng)
        return weights, np.full(len(weights), "collecting"), weights.argmax(-1)

    return decide


def costs(worlds: Sequence[World], rng: np.random.Generator, runs: int, _: Path | None) -> Rows:
    yield "world", "even split", "GrowthBook, 15 minutes", "`earn`, each minute", "ratio"
    ratios = []
    for world in worlds:
        rates, seed = world.rates(runs, rng), int(rng.integers(2**32))
        even = ((rates.max(-1) - rates.mean(-1)) @ world.units).mean()
        theirs = play(world, rates, growthbook(rng), 15, seed).cost.mean()
        own = play(world, rates, ours(world, "earn", rng), 1, seed).cost.mean()
        ratios.append(own / theirs)
        yield world.name, *(f"{cost:,.0f}" for cost in (even, theirs, own)), f"{ratios[-1]:.2f}"
    yield "**geometric mean**", "", "", "", f"**{np.exp(np.log(ratios).mean()):.3f}**"


def false_winners(rng: np.random.Generator, runs: int, _: Path | None) -> Rows:
    methods = ("earn", "prove")
    yield "a `winner` in 360 looks", *(f"`{method}`" for method in methods)
    for world in EQUAL:
        rates, seed = world.rates(runs, rng), int(rng.integers(2**32))
        outcomes = (play(world, rates, ours(world, method, rng), 1, seed) for method in methods)
        yield world.name, *(f"{(one.verdict == 'winner').mean():.1%}" for one in outcomes)


if __name__ == "__main__":
    sets = {"tuning": TUNING, "held-out": HELD_OUT, "hard": HARD}
    tables = {name: partial(costs, worlds) for name, worlds in sets.items()}
    run(__doc__, tables | {"false-winners": false_winners})
