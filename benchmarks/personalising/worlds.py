"""Worlds in which the best arm may differ between contexts. Each run deals its own effects.

Constants were tuned on `TUNING` and `TUNING_ALIKE` alone. Results on `HELD_OUT` and `UNKIND` were
known when they were last tuned. The `FRESH` sets were fixed before that, and played after it. The two
bars for a claim and a bet were set later, with every set's results in view.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np

from experiments.stats import Plan, Traffic
from experiments.stats.aggregates.arrays import normalise
from experiments.stats.aggregates.cells import Floats, Indices
from experiments.stats.simulation.audiences import Audience

LEVEL_SPREAD = 0.25
PRACTICAL_SHARE = 0.05
SATURDAY = 5
WEEKEND = np.array([-0.4] * 5 + [1] * 2)
Spreads = Mapping[tuple[int, ...], float]


@dataclass(frozen=True)
class World:
    """Spreads are of the log of the mean. An attribute's n-th value has 1/n of the first's units.

    `lasting`, `novelty` and `weekend` give the spread of what each value of an attribute, or of a
    pair, adds to each arm. The empty tuple stands for all units alike.
    """

    name: str
    values: tuple[int, ...]  # how many each attribute has
    arms: int
    units: int  # a day
    days: int
    base: float
    lasting: Spreads
    novelty: Spreads = field(default_factory=dict)
    weekend: Spreads = field(default_factory=dict)
    ordered: tuple[int, ...] = ()  # an ordered attribute's effects are a random walk
    likeness: float = 0.0  # the share of units whose second attribute copies their first
    drifts: bool = False  # the commonest values become the rarest
    traffic: Mapping[str, Any] = field(default_factory=dict)

    @property
    def plan(self) -> Plan:
        return Plan(practical_difference=PRACTICAL_SHARE * self.base, max_days=self.days)

    @property
    def matter(self) -> set[int]:
        return {attribute for attributes in self.lasting for attribute in attributes}

    def deal(self, rng: np.random.Generator) -> Audience:
        contexts = np.array(list(product(*map(range, self.values))))
        level = sum(
            LEVEL_SPREAD * rng.standard_normal(count)[codes]
            for count, codes in zip(self.values, contexts.T, strict=True)
        )
        means = self.base * np.exp(np.c_[level] + self._effects(self.lasting, contexts, rng))
        traffic = Traffic(
            means=means if "kind" in self.traffic else np.minimum(means, 0.5),
            units_a_day=self.units,
            days=self.days,
            novelty=np.clip(self._effects(self.novelty, contexts, rng), -0.6, 0.6),
            weekday_effects=self._effects(self.weekend, contexts, rng)[..., None] * WEEKEND,
            **self.traffic,
        )
        shares = self._shares(contexts)
        if self.drifts:
            shares = np.linspace(shares, shares[::-1], self.days)
        return Audience(traffic=traffic, contexts=contexts, shares=shares, ordered=self.ordered)

    def _effects(self, spreads: Spreads, contexts: Indices, rng: np.random.Generator) -> Floats:
        effects = np.zeros((len(contexts), self.arms))
        for attributes, spread in spreads.items():
            table = rng.standard_normal((*(self.values[one] for one in attributes), self.arms))
            if len(attributes) == 1 and attributes[0] in self.ordered:
                table = table.cumsum(0) * np.sqrt(6 / len(table))
                table -= table.mean(0)
            effects += spread * table[tuple(contexts[:, one] for one in attributes)]
        return effects

    def _shares(self, contexts: Indices) -> Floats:
        shares = normalise((1 / (contexts + 1)).prod(1))
        if not self.likeness:
            return shares
        copies = normalise(shares * (contexts[:, 0] == contexts[:, 1]))
        return self.likeness * copies + (1 - self.likeness) * shares


SPIKE = {"spike": 1.5, "weekly_wave": 0.25}
REVENUE = {"kind": "revenue", "sd": 14.0, "order_effect": 0.3}
ON_SATURDAY = {"launch_weekday": SATURDAY}

# ruff: noqa: E501
# fmt: off
TUNING = (
    World("one of three matters", (3, 5, 2), 4, 8_000, 42, 0.05, {(): 0.1, (0,): 0.15}),
    World("two of four matter", (3, 6, 2, 4), 4, 15_000, 42, 0.04, {(): 0.08, (0,): 0.12, (1,): 0.12}),
    World("all matter a little", (3, 5, 2), 3, 10_000, 42, 0.06, {(): 0.08, (0,): 0.05, (1,): 0.05, (2,): 0.05}),
    World("one matters, under a spike", (3, 5, 2), 4, 8_000, 42, 0.05, {(): 0.1, (1,): 0.15}, traffic=SPIKE),
    World("8 arms, one matters a lot", (2, 6, 3), 8, 20_000, 28, 0.03, {(): 0.15, (0,): 0.3}),
    World("only a pair matters", (3, 4, 2), 3, 10_000, 42, 0.08, {(): 0.08, (0, 2): 0.15}),
    World("2 arms, one of two matters", (3, 3), 2, 3_000, 42, 0.12, {(): 0.08, (0,): 0.15}),
    World("a number in 6 bands", (6, 2), 3, 8_000, 42, 0.05, {(): 0.08, (0,): 0.15}, ordered=(0,)),
)
TUNING_ALIKE = (
    World("three useless attributes", (3, 5, 2), 4, 8_000, 42, 0.05, {(): 0.1}),
    World("2 arms, one useless", (3,), 2, 3_000, 28, 0.12, {(): 0.08}),
    World("a novelty on some values", (2, 3), 2, 6_000, 28, 0.08, {(): 0.06}, novelty={(): 0.15, (0,): 0.2}),
    World("a weekend on some values", (2, 3), 2, 6_000, 28, 0.08, {(): 0.06}, weekend={(0,): 0.15}, traffic=ON_SATURDAY),
)
HELD_OUT = (
    World("2 arms, a flag matters", (2, 4), 2, 5_000, 28, 0.1, {(): 0.06, (0,): 0.12}),
    World("one of five matters", (4, 3, 2, 2, 3), 3, 12_000, 35, 0.04, {(): 0.1, (0,): 0.2}),
    World("a number in 8 bands", (8, 3), 4, 10_000, 35, 0.06, {(): 0.08, (0,): 0.12}, ordered=(0,)),
    World("5 arms, two and their pair", (3, 4, 2), 5, 25_000, 28, 0.05, {(): 0.1, (0,): 0.1, (1,): 0.08, (0, 1): 0.08}),
    World("little traffic", (3, 4), 3, 1_500, 56, 0.08, {(): 0.12, (0,): 0.2}),
    World("much traffic, growing", (6, 2, 3), 4, 100_000, 28, 0.02, {(): 0.05, (0,): 0.08, (1,): 0.04}, traffic={"growth": 1.4}),
)
HELD_OUT_ALIKE = (
    World("2 arms, two useless", (2, 4), 2, 5_000, 28, 0.1, {(): 0.06}),
    World("3 arms, five useless", (4, 3, 2, 2, 3), 3, 12_000, 35, 0.04, {(): 0.1}),
    World("6 arms, three useless", (8, 3, 2), 6, 20_000, 28, 0.03, {(): 0.15}, ordered=(0,)),
)
FRESH = (
    World("2 arms, one of three matters", (3, 2, 4), 2, 7_000, 35, 0.07, {(): 0.07, (0,): 0.14}),
    World("a flag among four matters", (2, 5, 3, 2), 4, 9_000, 35, 0.05, {(): 0.1, (0,): 0.18}),
    World("a number in 5 bands, and a flag", (5, 2, 3), 3, 14_000, 28, 0.06, {(): 0.07, (0,): 0.12, (1,): 0.08}, ordered=(0,)),
    World("6 arms, one and a pair", (4, 2, 3), 6, 30_000, 28, 0.04, {(): 0.1, (0,): 0.12, (1, 2): 0.1}),
    World("a small shop", (2, 5), 3, 1_000, 56, 0.12, {(): 0.12, (0,): 0.25}),
    World("a large shop, under a spike", (5, 3, 2), 3, 80_000, 28, 0.025, {(): 0.06, (0,): 0.07, (2,): 0.05}, traffic=SPIKE),
)
FRESH_ALIKE = (
    World("2 arms, three useless", (3, 2, 4), 2, 7_000, 35, 0.07, {(): 0.07}),
    World("4 arms, four useless", (2, 5, 3, 2), 4, 9_000, 35, 0.05, {(): 0.1}),
    World("a small shop, two useless", (2, 5), 3, 1_000, 42, 0.12, {(): 0.12}),
)
UNKIND = (
    World("the mix drifts", (3, 5), 4, 8_000, 35, 0.05, {(): 0.1, (0,): 0.15}, drifts=True),
    World("revenue", (3, 5), 3, 20_000, 35, 2.0, {(): 0.1, (0,): 0.15}, traffic=REVENUE),
    World("novelty, by value too", (3, 5), 3, 10_000, 35, 0.05, {(): 0.08, (0,): 0.12}, novelty={(): 0.2, (0,): 0.2}),
    World("50 values", (50, 2), 4, 30_000, 28, 0.05, {(): 0.08, (0,): 0.15}),
    World("a near copy of what matters", (4, 4, 2), 4, 8_000, 35, 0.05, {(): 0.1, (0,): 0.15}, likeness=0.9),
)
UNKIND_ALIKE = (
    World("the mix drifts", (3, 5), 3, 8_000, 28, 0.05, {(): 0.1}, drifts=True, traffic=SPIKE),
    World("revenue", (3, 5), 3, 8_000, 28, 2.0, {(): 0.1}, traffic=REVENUE),
    World("novelty that differs by value", (3, 5), 3, 10_000, 28, 0.05, {(): 0.08}, novelty={(): 0.15, (0,): 0.2}),
    World("weekends that differ by value", (3, 5), 3, 10_000, 28, 0.05, {(): 0.08}, weekend={(0,): 0.15}, traffic=ON_SATURDAY),
    World("50 values", (50, 2), 3, 8_000, 28, 0.05, {(): 0.1}),
)
# fmt: on
