"""Customers of very unequal size, whose users arrive over a test's days."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from experiments.stats.aggregates.cells import Floats, Indices

DAYS = 28
RATE = 0.2


@dataclass(frozen=True)
class World:
    accounts: int
    arms: int = 2
    users_each: float = 40
    inequality: float = 1.5  # the standard deviation of the logarithm of an account's size
    largest: float = 0.0  # the share of all users that one account has, if it is set
    spread: float = 0.6  # between accounts' log odds of converting
    with_size: float = 0.0  # the log odds that come with e times the users
    lift: float = 0.0  # the last arm's, in log odds
    lift_with_size: float = 0.0
    lift_spread: float = 0.0  # between accounts
    orders: float = 0.0  # the standard deviation of an order's logarithm; 0 counts conversions
    all_at_once: bool = False  # an account's users all come on one day
    drift: float = 0.0  # the log odds gained from the first day to the last

    @property
    def has_equal_arms(self) -> bool:
        return not (self.lift or self.lift_with_size or self.lift_spread)


TUNING = {
    "40 accounts": World(40),
    "40, one a third of all users": World(40, largest=1 / 3),
    "100, large ones convert more": World(100, with_size=0.4),
    "400, three arms": World(400, arms=3),
    "100, a real lift": World(100, lift=0.5, lift_spread=0.2),
}
HELD_OUT = {
    "40, each arriving on one day": World(40, all_at_once=True, drift=0.8),
    "40, one a third, large ones convert less": World(40, largest=1 / 3, with_size=-0.5),
    "60, revenue that goes with size": World(60, orders=1, with_size=0.3, inequality=2),
    "150, one a third, four arms, drift": World(150, arms=4, largest=1 / 3, drift=-0.8),
    "400, very unequal, colleagues very alike": World(400, inequality=2.2, spread=1.5),
    "40, a real lift": World(40, lift=0.8, lift_spread=0.3, with_size=0.2),
    "120, one a third, a real lift": World(120, largest=1 / 3, lift=0.6, lift_spread=0.3),
    "400, a lift that grows with size": World(400, lift=0.2, lift_with_size=0.15, with_size=0.2),
    "400, milder sizes, a real lift": World(400, inequality=1, lift=0.4, lift_spread=0.2),
}


class Customers(NamedTuple):
    """Arrays of (days, accounts), or of (days, accounts, arms) for what each arm would bring."""

    first_day: Indices  # of each account
    users: Floats
    buyers: Floats
    total: Floats
    squares: Floats
    expected: Floats  # the total, without the noise of single users


def draw_customers(world: World, rng: np.random.Generator) -> Customers:
    sizes = _sizes(world, rng)
    users = _arrivals(world, sizes, rng)
    largeness = np.log(sizes) - np.log(sizes).mean()
    odds = np.log(RATE / (1 - RATE)) + world.with_size * largeness
    odds += rng.normal(0, world.spread, len(sizes))
    lifts = np.zeros((len(sizes), world.arms))
    lifts[:, -1] = rng.normal(world.lift + world.lift_with_size * largeness, world.lift_spread)
    by_day = np.linspace(0, world.drift, DAYS)[:, None, None]
    rates = 1 / (1 + np.exp(-(odds[:, None] + lifts + by_day)))
    buyers = rng.binomial(users[..., None], rates)
    total = squares = buyers.astype(float)
    usual_order = np.ones((len(sizes), 1))
    if world.orders:
        usual_order = rng.lognormal(world.with_size * largeness, 0.5)[:, None]
        total, squares = _orders(buyers, usual_order, world.orders, rng)
    expected = users[..., None] * rates * usual_order
    return Customers((users > 0).argmax(0), users * 1.0, buyers * 1.0, total, squares, expected)


def _sizes(world: World, rng: np.random.Generator) -> Indices:
    sizes = rng.lognormal(0, world.inequality, world.accounts)
    if world.largest:
        sizes[0] = sizes[1:].sum() * world.largest / (1 - world.largest)
    return np.ceil(sizes * world.users_each / sizes.mean()).astype(int)


def _arrivals(world: World, sizes: Indices, rng: np.random.Generator) -> Indices:
    """Most users come early, so a large account is nearly always drawn on the first day."""
    if world.all_at_once:
        return sizes * (np.arange(DAYS)[:, None] == rng.integers(DAYS, size=len(sizes)))
    chances = 0.9 ** np.arange(DAYS)
    return rng.multinomial(sizes, chances / chances.sum()).T


def _orders(
    buyers: Indices, usual: Floats, spread: float, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    cell = np.repeat(np.arange(buyers.size), buyers.ravel())
    values = rng.lognormal(-(spread**2) / 2, spread, len(cell))
    total, squares = (
        np.bincount(cell, values**power, buyers.size).reshape(buyers.shape) * usual**power
        for power in (1, 2)
    )
    return total, squares
