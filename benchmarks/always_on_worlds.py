"""The worlds of the always-on benchmark. `TUNING` set the constants, and `HELD_OUT` judges them."""

from dataclasses import dataclass

import numpy as np

from experiments.stats.aggregates.cells import Flags, Floats

HOURS_A_DAY = 24


@dataclass(frozen=True)
class World:
    name: str
    arms: int = 5
    rate: float = 0.05
    units: int = 2_000  # between two updates
    updates: int = 1_000
    hours: float = 1  # between two updates
    spread: float = 0.2  # of the log of the arms' worth
    wander: float = 0.0  # the share of that variance that is renewed at each update
    jump: float = 0.0  # the chance, at each update, that an arm's worth is drawn afresh
    lifetime: int = 0  # in updates. If set, arms are replaced in turn, and `arms` are live at once.
    shocks: float = 0.0  # the spread of the log of a level that all arms share, drawn each update
    order_spread: float = 0.0  # if set, a conversion is an order with a lognormal value

    @property
    def live(self) -> Flags:
        """(updates, all arms)."""
        if not self.lifetime:
            return np.ones((self.updates, self.arms), dtype=bool)
        oldest = (np.arange(self.updates) * self.arms // self.lifetime)[:, None]
        index = np.arange(oldest.max() + self.arms)
        return (oldest <= index) & (index < oldest + self.arms)

    def rates(self, runs: int, rng: np.random.Generator) -> Floats:
        """(runs, updates, all arms)."""
        fresh = self.spread * rng.standard_normal((runs, *self.live.shape))
        jumps = rng.random(fresh.shape) < self.jump
        worth = fresh.copy()
        for at in range(1, self.updates):
            moved = (1 - self.wander) ** 0.5 * worth[:, at - 1] + self.wander**0.5 * fresh[:, at]
            worth[:, at] = np.where(jumps[:, at], fresh[:, at], moved)
        days = (np.arange(self.updates) + 0.5) * self.hours / HOURS_A_DAY
        cycle = 1 + 0.4 * np.sin(2 * np.pi * days) * (self.hours < HOURS_A_DAY)
        level = cycle * np.exp(self.shocks * rng.standard_normal((runs, self.updates)))
        return np.minimum(self.rate * np.exp(worth) * level[..., None], 1)


TUNING = (World("still"), World("wandering", wander=0.002), World("jumping", jump=1 / 400))
HELD_OUT = (
    World("still, 8 arms at 2%", 8, 0.02, 6_000, 600, spread=0.25),
    World("wandering, 3 arms at 12%", 3, 0.12, 1_500, 600, spread=0.15, wander=0.004),
    World("jumping, 6 arms, with shared shocks", 6, 0.04, 4_000, 600, jump=1 / 250, shocks=0.15),
    World("wandering revenue, nightly", 4, 0.03, 40_000, 150, 24, wander=0.02, order_spread=0.8),
    World("jumping, each minute", 4, 0.08, 1_000, 600, 1 / 60, spread=0.3, jump=1 / 300),
)
COMING_AND_GOING = (
    World("6 still arms, each live for 5 days", 6, updates=600, lifetime=120, spread=0.3),
    World("4 wandering arms, each live for 10 days", 4, updates=600, lifetime=240, wander=0.002),
)
