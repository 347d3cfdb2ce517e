"""How often honest tests are held for their values, and broken values caught. Part of `trust`.

The worlds marked `held_out` were played only after the detector's constants were set on the others.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from experiments.stats import estimate
from experiments.stats.aggregates.cells import Floats
from experiments.stats.aggregates.moments import PERIOD, Moments, Y
from experiments.stats.aggregates.outcomes import mean_outcomes
from experiments.stats.aggregates.screening import Part, screen
from experiments.stats.aggregates.suspects import find_suspects

NIGHTS = 56
TIMESTAMP = 1.8e12
Values = Callable[[np.random.Generator, int], Floats]


def lognormal(sigma: float) -> Values:
    return lambda rng, n: rng.lognormal(3.4, sigma, n)


def pareto(alpha: float) -> Values:
    return lambda rng, n: 10 * (1 + rng.pareto(alpha, n))


def weibull(shape: float) -> Values:
    return lambda rng, n: 40 * rng.weibull(shape, n)


def prices(*offers: tuple[float, float]) -> Values:
    amounts, shares = zip(*offers, strict=True)
    return lambda rng, n: rng.choice(np.array(amounts, float), n, p=shares)


def visits(sigma: float) -> Values:
    return lambda rng, n: 1.0 + rng.poisson(rng.lognormal(0, sigma, n))


@dataclass(frozen=True)
class Honest:
    name: str
    values: Values
    held_out: bool = False
    lift: float = 0.0  # of the last arm's values
    shares: tuple[float, ...] = (0.5, 0.5)
    amounts: bool = True


@dataclass(frozen=True)
class Broken:
    """The last arm is 30% worse, and `damage` is done to some of its values, or of every arm's."""

    name: str
    values: Values
    damage: Callable[[Floats], Floats]
    held_out: bool = False
    everywhere: bool = False
    arms: int = 2
    orders: int = 4_000
    amounts: bool = True


def cents(values: Floats) -> Floats:
    return 100 * values


def timestamps(values: Floats) -> Floats:
    return TIMESTAMP + values


TIERS = prices((5, 0.5), (29, 0.35), (99, 0.13), (1_200, 0.02))
PLANS = prices((12, 0.7), (49, 0.26), (490, 0.04))
HONEST = [
    Honest("lognormal 0.5", lognormal(0.5)),
    Honest("lognormal 1", lognormal(1)),
    Honest("lognormal 2", lognormal(2)),
    Honest("Pareto 1.5", pareto(1.5)),
    Honest("prices 9 and 990", prices((9, 0.95), (990, 0.05))),
    Honest("visits, sigma 1", visits(1), amounts=False),
    Honest("lognormal 1.5, +50%", lognormal(1.5), lift=0.5),
    Honest("lognormal 1, +100%", lognormal(1), lift=1),
    Honest("lognormal 2, 10 arms", lognormal(2), shares=(0.1,) * 10),
    Honest("lognormal 2, 90/10, -30%", lognormal(2), lift=-0.3, shares=(0.9, 0.1)),
    Honest("Pareto 1.1", pareto(1.1)),
    Honest("prices 5, 29, 99, 1,200", TIERS),
    Honest("visits, sigma 2", visits(2), amounts=False),
    Honest("lognormal 0.8, +30%", lognormal(0.8), lift=0.3),
    Honest("lognormal 0.7, +60%", lognormal(0.7), lift=0.6, held_out=True),
    Honest("lognormal 1.25, 3 arms", lognormal(1.25), shares=(0.5, 0.3, 0.2), held_out=True),
    Honest("lognormal 1.75, 20/80", lognormal(1.75), shares=(0.2, 0.8), held_out=True),
    Honest("lognormal 2, +30%", lognormal(2), lift=0.3, held_out=True),
    Honest("Weibull 0.6, -20%", weibull(0.6), lift=-0.2, held_out=True),
    Honest("prices 12, 49, 490, +30%", PLANS, lift=0.3, held_out=True),
]
BROKEN = [
    Broken("timestamps", lognormal(1), timestamps),
    Broken("cents, sigma 0.5", lognormal(0.5), cents),
    Broken("cents, sigma 1", lognormal(1), cents),
    Broken("cents in every arm", lognormal(0.5), cents, everywhere=True),
    Broken("bots", visits(0.5), lambda values: 500 * values, amounts=False),
    Broken("timestamps in every arm", lognormal(2), timestamps, everywhere=True),
    Broken("timestamps, 400 orders", lognormal(1), timestamps, orders=400),
    Broken("huge negatives in every arm", lognormal(1), lambda v: -1e6 * v, everywhere=True),
    Broken("cents, sigma 0.7, 5 arms", lognormal(0.7), cents, arms=5),
    Broken("cents, sigma 1.5", lognormal(1.5), cents),
    Broken("cents, sigma 2", lognormal(2), cents),
    Broken("cents, three prices", prices((9, 0.6), (19, 0.3), (49, 0.1)), cents),
    Broken("bots in every arm", visits(1), lambda v: 2_000 + v, everywhere=True, amounts=False),
    Broken("cents, sigma 1.25", lognormal(1.25), cents, held_out=True),
    Broken("cents, sigma 1.75, 3 arms", lognormal(1.75), cents, arms=3, held_out=True),
    Broken("cents, sigma 1.5, 1,500 orders", lognormal(1.5), cents, orders=1_500, held_out=True),
    Broken("cents, sigma 1.9, 10,000 orders", lognormal(1.9), cents, orders=10_000, held_out=True),
    Broken("cents, Weibull 0.6", weibull(0.6), cents, held_out=True),
    Broken("cents, Pareto 1.5", pareto(1.5), cents, held_out=True),
    Broken("thousandfold, sigma 2", lognormal(2), lambda v: 1_000 * v, held_out=True),
    Broken("thirtyfold, sigma 1.25", lognormal(1.25), lambda v: 30 * v, held_out=True),
]


def ever_held(world: Honest, daily: int, rng: np.random.Generator) -> bool:
    """Whether any night's look holds a test in which `daily` units a day have an outcome."""
    arms = len(world.shares)
    arm = rng.choice(arms, NIGHTS * daily, p=world.shares)
    values = world.values(rng, len(arm)) * (1 + world.lift * (arm == arms - 1))
    tally = Moments.of_units(values, arm=arm, period=np.arange(len(arm)) // daily)
    looks = (tally.where(tally.keys[PERIOD] <= night) for night in range(NIGHTS))
    return any(
        band.serious for so_far in looks for band in find_suspects(so_far, Y, amounts=world.amounts)
    )


def look(world: Broken, count: int, rng: np.random.Generator) -> tuple[bool, bool]:
    """Whether the test is held, and whether the worse arm is measured as ahead."""
    arm = np.arange(world.orders) % world.arms
    worse = arm == world.arms - 1
    values = world.values(rng, world.orders) * np.where(worse, 0.7, 1)
    hit = rng.choice(np.flatnonzero(worse | world.everywhere), count, replace=False)
    values[hit] = world.damage(values[hit])
    tally = Moments.of_units(values, arm=arm)
    screened = screen(tally, [Part(amounts=world.amounts)])
    cells = mean_outcomes(screened.apply(tally), (1, world.arms)).cells
    return screened.serious, bool(estimate(cells).difference[-1] > 0)


def report_honest(runs: int) -> None:
    print(f"Honest tests ever held in {NIGHTS} nights, at 5, 100 and 2,000 outcomes a day")
    for world in HONEST:
        rng = np.random.default_rng(list(world.name.encode()))
        held = [[ever_held(world, daily, rng) for _ in range(runs)] for daily in (5, 100, 2_000)]
        _print_row(world, np.mean(held, 1))


def report_broken(runs: int) -> None:
    print("Broken values: held, and the worse arm ahead, with 6 of them and with 100")
    for world in BROKEN:
        rng = np.random.default_rng(list(world.name.encode()))
        looks = [[look(world, count, rng) for _ in range(runs)] for count in (6, 100)]
        _print_row(world, np.mean(looks, 1).ravel())


def _print_row(world: Honest | Broken, shares: Floats) -> None:
    print(
        f"  {world.name + ' (held out)' * world.held_out:44}",
        *(f"{share:6.1%}" for share in shares),
    )
