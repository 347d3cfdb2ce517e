"""Tests that never end, beside GrowthBook's bandit and Thompson sampling with a half-life."""

import argparse
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from experiments.stats import Cells, Plan, review
from experiments.stats.aggregates.arrays import divide, normalise
from experiments.stats.aggregates.cells import Flags, Floats

from .always_on_worlds import COMING_AND_GOING, HELD_OUT, HOURS_A_DAY, TUNING, World
from .baselines import chance_best

SETS = {"tuning": TUNING, "held-out": HELD_OUT, "coming-and-going": COMING_AND_GOING}
HALF_LIVES = (12, 24, 48, 96, 168, 336, np.inf)  # in updates
THOMPSON_FLOOR, GROWTHBOOK_FLOOR, GROWTHBOOK_UNITS = 0.001, 0.01, 100
# Given every row so far, the live arms and the days: the next weights.
Policy = Callable[[Cells, Flags, float], Floats]


def play(world: World, rates: Floats, policy: Policy, seed: int) -> Floats:
    """Each run's outcomes lost against the live arm that is best at each update."""
    rng, live = np.random.default_rng(seed), world.live
    sums, cost = np.zeros((4, *rates.shape)), np.zeros(len(rates))
    weights = np.tile(normalise(live[0] * 1.0), (len(rates), 1))
    for at in range(world.updates):
        rate = rates[:, at]
        cost += world.units * np.vecdot(weights, (rate * live[at]).max(-1, keepdims=True) - rate)
        count = rng.multinomial(world.units, weights)
        hits = rng.binomial(count, rate)
        sums[:, :, at] = count, *_order_sums(hits, world.order_spread, rng), hits
        if at + 1 < world.updates:
            days = (at + 1) * world.hours / HOURS_A_DAY
            weights = normalise(policy(Cells(*sums[:, :, : at + 1]), live[at + 1], days))
    return cost


def _order_sums(hits: Floats, spread: float, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The sum of the orders, whose mean is 1, and of their squares."""
    if not spread:
        return hits, hits
    cell = np.arange(hits.size).repeat(hits.ravel())
    orders = rng.lognormal(-(spread**2) / 2, spread, len(cell))
    total, squares = (np.bincount(cell, orders**power, hits.size) for power in (1, 2))
    return total.reshape(hits.shape), squares.reshape(hits.shape)


def ours(rng: np.random.Generator) -> Policy:
    plan = Plan(method="always_on", practical_difference=0.002)
    return lambda cells, live, days: review(plan, cells, days, rng, 2, active=live).weights


def growthbook(rng: np.random.Generator) -> Policy:
    """As `baselines.period_weighted`, over the periods in which each arm was there."""
    sums: list[Floats] = []

    def policy(cells: Cells, live: Flags, days: float) -> Floats:
        row = cells[:, -1:]
        count, total, squares = row.count[:, 0], row.total[:, 0], row.total_squares[:, 0]
        mean = divide(total, count)
        variance = divide(squares - total * mean, np.maximum(count - 1, 0) * count)
        new = [mean, variance, count > 0, count]
        sums[:] = [old + one for old, one in zip(sums or [0.0] * 4, new, strict=True)]
        means, variances, periods, units = sums
        weights = _among(live, divide(means, periods), divide(variances, periods**2), rng)
        weights = np.maximum(weights, GROWTHBOOK_FLOOR) * live
        # Its arms cannot change. Here a new one gets an even share until it has its first units.
        return np.where(live & (units < GROWTHBOOK_UNITS), 1 / live.sum(), weights)

    return policy


def thompson(half_life: float, rng: np.random.Generator) -> Policy:
    """On discounted sums, with one outcome of prior. A new arm starts from an even share."""
    sums: list[Floats] = []

    def policy(cells: Cells, live: Flags, days: float) -> Floats:
        new = [cells.count[:, -1], cells.total[:, -1], cells.total_squares[:, -1]]
        kept = 0.5 ** (1 / half_life)
        sums[:] = [kept * old + one for old, one in zip(sums or [0.0] * 3, new, strict=True)]
        count, total, squares = sums
        mean = (total + 1) / (count + 2)
        variance = ((squares + 1) / (count + 2) - mean**2) / (count + 3)
        weights = _among(live & count.any(0), mean, variance, rng) + THOMPSON_FLOOR * live
        return np.where(live & (count == 0), 1 / live.sum(), weights)

    return policy


def _among(live: Flags, mean: Floats, variance: Floats, rng: np.random.Generator) -> Floats:
    weights = np.zeros(mean.shape)
    weights[:, live] = chance_best(mean[:, live], np.maximum(variance[:, live], 0), rng)
    return weights


def table(worlds: Sequence[World], runs: int, rng: np.random.Generator) -> Iterator[list[str]]:
    """The best single half-life is the one that costs least over all these worlds together."""
    costs = []
    for world in worlds:
        rates, seed = world.rates(runs, rng), int(rng.integers(2**32))
        policies = [ours(rng), growthbook(rng), *(thompson(one, rng) for one in HALF_LIVES)]
        costs.append([play(world, rates, policy, seed).mean() for policy in policies])
    totals = np.sum(costs, axis=0)
    best = int(totals[2:].argmin())
    heads = "`always_on`", "GrowthBook", f"Thompson, half-life {HALF_LIVES[best]} updates"
    yield ["world", *heads, "of GrowthBook", "of Thompson", "of its own best half-life"]
    yield ["---"] * 7
    names = [*(world.name for world in worlds), "**all**"]
    for name, (own, theirs, *discounted) in zip(names, [*costs, totals], strict=True):
        figures = (f"{cost:,.0f}" for cost in (own, theirs, discounted[best]))
        ratios = (f"{own / cost:.2f}" for cost in (theirs, discounted[best], min(discounted)))
        yield [name, *figures, *ratios]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(SETS), action="append", help="a table to print")
    parser.add_argument("--runs", type=int, default=24)
    parser.add_argument("--seed", type=int, default=2027)
    options = parser.parse_args()
    for name in options.only or SETS:
        print(f"\n{name}\n")
        for row in table(SETS[name], options.runs, np.random.default_rng(options.seed)):
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
