"""The traffic that the cost and error benchmarks play."""

import csv
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import NormalDist
from typing import Any

import numpy as np

from experiments.stats import Plan, Traffic
from experiments.stats.aggregates.cells import Floats


@dataclass(frozen=True)
class Scenario:
    name: str
    traffic: Traffic
    practical_difference: float

    def plan(self, method: str, **settings: Any) -> Plan:
        return Plan(method, self.practical_difference, max_days=self.traffic.days, **settings)


def scenario(
    name: str, means: Sequence[float] | Floats, units: float, days: int, ps: float, **traffic: Any
) -> Scenario:
    return Scenario(name, Traffic(means=means, units_a_day=units, days=days, **traffic), ps)


def orders(rate: float, sigma: float, size: float = 1.0) -> dict[str, Any]:
    """Revenue from lognormal orders of a mean size, placed by `rate` of the units."""
    sd = size * math.sqrt(rate * math.exp(sigma**2) - rate**2)
    return {"kind": "revenue", "sd": sd, "order_sigma": sigma}


def spread(rng: np.random.Generator, runs: int, arms: int, base: float, sd: float = 0.1) -> Floats:
    """Each arm as base x exp(sd z). Each arm's z is stratified over runs, to cut the noise."""
    ranks = rng.permuted(np.tile(np.arange(runs), (arms, 1)), axis=1).T
    quantiles = (ranks + rng.uniform(1e-9, 1 - 1e-9, ranks.shape)) / runs
    return base * np.exp(sd * np.vectorize(NormalDist().inv_cdf)(quantiles))


def upworthy(path: Path, rng: np.random.Generator, runs: int, arms: int) -> Floats:
    """Observed click rates of the soundly randomised tests that have this many arms."""
    tests = defaultdict(list)
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            if row["faulty_period"] == "0":
                tests[row["test_id"]].append(int(row["clicks"]) / int(row["impressions"]))
    rates = rng.permutation([rates for rates in tests.values() if len(rates) == arms])
    return rates[np.arange(runs) % len(rates)]


def reference(rng: np.random.Generator, runs: int, archive: Path | None) -> list[Scenario]:
    """The scenarios that `earn` was tuned on."""
    four = spread(rng, runs, 4, 0.05)
    six = [0.04, 0.05, 0.045, 0.03, 0.02, 0.035]
    revenue = spread(rng, runs, 3, 0.04)
    scenarios = [
        scenario("4% and 5%", [0.04, 0.05], 100, 223, 0.01),
        scenario("six arms, 2% to 5%", six, 100, 223, 0.01),
        scenario("2 arms", spread(rng, runs, 2, 0.05), 2_000, 56, 0.0025),
        scenario("4 arms", four, 5_000, 56, 0.0025),
        scenario("10 arms", spread(rng, runs, 10, 0.05), 20_000, 56, 0.0025),
        scenario("4 arms, spike and wave", four, 5_000, 56, 0.0025, spike=1.8, weekly_wave=0.25),
        scenario("4 arms, doubling", four, 5_000, 56, 0.0025, growth=2),
        scenario("3 arms, revenue", revenue, 10_000, 56, 0.002, **orders(0.04, 1)),
    ]
    if archive:
        rates = upworthy(archive, rng, runs, 4)
        scenarios.append(scenario("Upworthy, 4 arms", rates, 3_000, 28, 0.001))
    return scenarios


def held_out(rng: np.random.Generator, runs: int, archive: Path | None) -> list[Scenario]:
    """Scenarios that were fixed before the tuning and played only after it."""

    def arms(count: int, base: float, sd: float = 0.1) -> Floats:
        return spread(rng, runs, count, base, sd)

    larger_orders = orders(0.03, 1.2, 60) | {"order_effect": 1.0}
    mixed_orders = orders(0.06, 1.5, 25) | {"order_effect": 0.5}
    scenarios = [
        scenario("3 arms about 20%", arms(3, 0.2, 0.05), 1_500, 42, 0.005),
        scenario("6 arms about 1%", arms(6, 0.01, 0.2), 8_000, 35, 0.001),
        scenario("20 arms about 3%", arms(20, 0.03, 0.15), 30_000, 56, 0.0015),
        scenario("one of 5 is 15% ahead", [0.08] * 4 + [0.092], 2_500, 70, 0.006),
        scenario("5 close arms", arms(5, 0.1, 0.03), 12_000, 56, 0.002),
        scenario("3 arms, falling", arms(3, 0.12), 900, 90, 0.006, growth=0.5, weekly_wave=0.4),
        scenario("4 arms, 5-day window", arms(4, 0.06), 4_000, 56, 0.003, delay=5),
        scenario("4 arms, order size differs", arms(4, 1.8), 15_000, 56, 0.09, **larger_orders),
        scenario("5 arms, heavy tails", arms(5, 1.5), 12_000, 42, 0.075, **mixed_orders),
        scenario("3 daily profits", [-2.0, 1.0, 4.0], 100, 120, 2.0, kind="normal", sd=50),
    ]
    if archive:
        rates = upworthy(archive, rng, runs, 6)
        scenarios.append(scenario("Upworthy, 6 arms", rates, 6_000, 21, 0.001))
    return scenarios
