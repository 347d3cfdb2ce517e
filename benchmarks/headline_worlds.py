"""Six hours of traffic to an article, a minute at a time, with a known truth."""

from dataclasses import dataclass

import numpy as np

from experiments.stats.aggregates.cells import Floats

MINUTES = 360


@dataclass(frozen=True)
class World:
    """Each run draws its click rates about `rate`, with `spread` as the sd of their log."""

    name: str
    arms: int
    rate: float
    spread: float
    units_an_hour: float  # on average
    traffic_half_life: float = np.inf  # in minutes, as the others
    level_half_life: float = np.inf  # of every headline's rate alike
    click_delay: float = 0.0  # the mean wait for a click
    lag: int = 0  # from an update until its weights are served
    turnover: float = 0.0  # the share of the headlines' differences that is new by the end

    @property
    def units(self) -> np.ndarray:
        shape = 0.5 ** (np.arange(MINUTES) / self.traffic_half_life)
        return np.rint(shape / shape.mean() * self.units_an_hour / 60).astype(int)

    def rates(self, runs: int, rng: np.random.Generator) -> Floats:
        """Shaped (runs, minutes, arms)."""
        minute = np.arange(MINUTES)[:, None]
        first, last = rng.standard_normal((2, runs, 1, self.arms))
        new = self.turnover * minute / MINUTES
        worth = np.exp(self.spread * (first * np.sqrt(1 - new) + last * np.sqrt(new)))
        return self.rate * worth * 0.5 ** ((minute - MINUTES / 2) / self.level_half_life)


TUNING = [
    World("5 headlines about 3%, 30,000 an hour", 5, 0.03, 0.25, 30_000),
    World("3 about 5%, 10,000 an hour", 3, 0.05, 0.2, 10_000),
    World("8 about 1.5%, 100,000 an hour", 8, 0.015, 0.3, 100_000),
    World("4, traffic halving in 2 hours", 4, 0.03, 0.25, 30_000, traffic_half_life=120),
    World("5, clicks halving in 3 hours", 5, 0.04, 0.25, 30_000, level_half_life=180),
]
HELD_OUT = [
    World("2 about 4%, 40,000 an hour", 2, 0.04, 0.25, 40_000),
    World("4 about 1.5%, 20,000 an hour", 4, 0.015, 0.35, 20_000),
    World("6 close ones about 6%, 60,000 an hour", 6, 0.06, 0.1, 60_000),
    World("12 about 2%, 50,000 an hour", 12, 0.02, 0.3, 50_000),
    World("5, clicks and weights a minute late", 5, 0.03, 0.25, 30_000, click_delay=1, lag=1),
    World("4, traffic and clicks both falling", 4, 0.05, 0.3, 50_000, 90, 240, 0.5),
]
# These break an assumption, or have thin traffic.
HARD = [
    World("5, 2,000 an hour", 5, 0.03, 0.25, 2_000),
    World("5, whose order changes", 5, 0.03, 0.25, 30_000, turnover=0.3),
]
EQUAL = [
    World("2 equal", 2, 0.03, 0, 30_000),
    World("2 equal, 300,000 an hour", 2, 0.05, 0, 300_000),
    World("5 equal", 5, 0.03, 0, 30_000),
    World("2 equal, traffic and clicks falling", 2, 0.05, 0, 50_000, 90, 90, 1, 1),
]
