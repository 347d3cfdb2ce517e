"""Worlds whose arms are combinations of options. Each run draws effects of its own.

`tuning` is what the priors were chosen on. `held_out` and `unkind` were fixed beforehand, and
played only afterwards.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

import numpy as np

from experiments.stats import Traffic
from experiments.stats.aggregates.cells import Floats

from .scenarios import Scenario, orders

Parts = tuple[tuple[str | float, ...], ...]
WEEKEND = np.array([0, 0, 0, 0, 0, 1, 1])


@dataclass(frozen=True)
class World(Scenario):
    parts: Parts
    target: float | None = None  # the most that it may cost, against the same arms as unrelated


def grid(*counts: int, numbers: Sequence[float] = ()) -> Parts:
    """Factors with so many named options, and perhaps a last one that is a number."""
    named = [list("abcdefghij"[:count]) for count in counts]
    return tuple(product(*named, *([list(numbers)] if len(numbers) else [])))


def world(
    name: str,
    parts: Parts,
    means: Floats,
    units: float,
    days: int,
    ps: float,
    target: float | None = None,
    **traffic: Any,
) -> World:
    return World(
        name, Traffic(means=means, units_a_day=units, days=days, **traffic), ps, parts, target
    )


@dataclass(frozen=True)
class Effects:
    """Draws of the logarithm of each arm's mean, shaped (runs, arms)."""

    rng: np.random.Generator
    runs: int

    def shared(self, parts: Parts, factors: Sequence[int], sd: float) -> Floats:
        """One effect for each setting of these factors."""
        settings = [str([arm[factor] for factor in factors]) for arm in parts]
        distinct, codes = np.unique(settings, return_inverse=True)
        return sd * self.rng.standard_normal((self.runs, len(distinct)))[:, codes]

    def own(self, parts: Parts, sd: float) -> Floats:
        return sd * self.rng.standard_normal((self.runs, len(parts)))

    def additive(self, parts: Parts, sd: float, own: float = 0.0) -> Floats:
        named = [factor for factor, option in enumerate(parts[0]) if isinstance(option, str)]
        return sum((self.shared(parts, [factor], sd) for factor in named), self.own(parts, own))

    def pairs(self, parts: Parts, sd: float) -> Floats:
        pairs = combinations(range(len(parts[0])), 2)
        return np.sum([self.shared(parts, pair, sd) for pair in pairs], axis=0)

    def hill(self, parts: Parts, least: float, most: float, power: float = 2) -> Floats:
        """A peak anywhere along the last factor, which falls by up to `most` over its range."""
        steepness = self.rng.uniform(least, most, (self.runs, 1))
        return -steepness * abs(along(parts) - self.rng.uniform(0, 1, (self.runs, 1))) ** power

    def plateau(self, parts: Parts) -> Floats:
        """A discount's profit: demand that levels off, less a cost that does not."""
        speed = self.rng.uniform(2, 6, (self.runs, 1))
        cost = self.rng.uniform(0.15, 0.45, (self.runs, 1))
        return 0.4 * -np.expm1(-speed * along(parts)) - cost * along(parts)

    def spike(self, effects: Floats, above: float) -> Floats:
        """One arm from the worse half, raised to `above` the best of the others."""
        rank = self.rng.integers(effects.shape[1] // 2, size=self.runs)
        arm = effects.argsort(1)[np.arange(self.runs), rank]
        spiked = effects.copy()
        spiked[np.arange(self.runs), arm] = effects.max(1) + above
        return spiked


def along(parts: Parts) -> Floats:
    """The last factor's values, from 0 to 1."""
    values = np.array([arm[-1] for arm in parts], dtype=float)
    return (values - values.min()) / np.ptp(values)


def tuning(rng: np.random.Generator, runs: int) -> list[World]:
    draw = Effects(rng, runs)
    small, large = grid(3, 3, 2), grid(4, 3, 2, 2)
    twelve, sixteen = grid(numbers=range(12)), grid(numbers=range(0, 32, 2))

    def usual(name: str, parts: Parts, logs: Floats, units: int, target: float | None) -> World:
        return world(name, parts, 0.05 * np.exp(logs), units, 42, 0.0025, target)

    return [
        usual("4x3x2x2, nearly additive", large, draw.additive(large, 0.05, 0.015), 15_000, 0.6),
        usual("3x3x2, nearly additive", small, draw.additive(small, 0.06, 0.015), 15_000, None),
        usual("a number in 12 steps", twelve, draw.hill(twelve, 0.3, 1.2), 8_000, 0.7),
        usual("a number in 16 steps", sixteen, draw.hill(sixteen, 0.3, 1.2), 8_000, 0.7),
        usual("3x3x2, no structure", small, draw.own(small, 0.1), 15_000, 1.15),
        usual("4x3x2x2, no structure", large, draw.own(large, 0.1), 15_000, 1.15),
        usual("12 steps, no structure", twelve, draw.own(twelve, 0.1), 8_000, 1.15),
    ]


def held_out(rng: np.random.Generator, runs: int) -> list[World]:
    draw = Effects(rng, runs)
    cube, page, most = grid(4, 4, 3), grid(4, 3, 3, 2), grid(5, 5, 4, 2)
    discount, price = grid(numbers=range(0, 31, 2)), grid(numbers=range(20, 45))
    delay, offer = (
        grid(numbers=[0, 1, 2, 3, 5, 7, 10, 14, 18, 22, 26, 30]),
        grid(4, numbers=range(13)),
    )
    square, flags = grid(5, 5), grid(2, 2, 2, 2)
    means = {
        "cube": 0.1 * np.exp(draw.additive(cube, 0.04, 0.01)),
        "page": 1.8 * np.exp(draw.additive(page, 0.08, 0.02)),
        "most": 0.03 * np.exp(draw.additive(most, 0.06, 0.01) + draw.pairs(most, 0.008)),
        "offer": 0.04 * np.exp(draw.additive(offer, 0.06, 0.01) + draw.hill(offer, 0.2, 0.8)),
        "discount": 0.08 * np.exp(draw.plateau(discount)),
        "price": 2 * np.exp(draw.hill(price, 0.5, 2)),
        "delay": 0.2 * np.exp(draw.hill(delay, 0.15, 0.5, power=1.5)),
        "square": 0.03 * np.exp(draw.own(square, 0.15)),
        "flags": 0.2 * np.exp(draw.own(flags, 0.05)),
        "noise": 0.1 * np.exp(draw.own(cube, 0.08)),
        "pairs": 0.1 * np.exp(draw.additive(cube, 0.03) + draw.pairs(cube, 0.04)),
    }
    return [
        world("4x4x3 about 10%", cube, means["cube"], 10_000, 35, 0.004, 0.6),
        world(
            "4x3x3x2, revenue", page, means["page"], 30_000, 28, 0.09, 0.6, **orders(0.04, 0.8, 45)
        ),
        world("5x5x4x2 about 3%", most, means["most"], 60_000, 28, 0.0015, 0.6),
        world(
            "4 offers x 13 steps", offer, means["offer"], 20_000, 35, 0.002, 0.6, weekly_wave=0.25
        ),
        world("16 discounts that level off", discount, means["discount"], 6_000, 56, 0.004, 0.7),
        world(
            "25 prices, revenue",
            price,
            means["price"],
            12_000,
            42,
            0.1,
            0.7,
            **orders(0.05, 0.7, 40),
        ),
        world("12 uneven steps, a sharper peak", delay, means["delay"], 3_000, 42, 0.008, 0.7),
        world("5x5, no structure", square, means["square"], 20_000, 42, 0.0015, 1.15),
        world("2x2x2x2, no structure", flags, means["flags"], 5_000, 56, 0.005, 1.15),
        world("4x4x3, no structure", cube, means["noise"], 10_000, 35, 0.004, 1.15),
        world("4x4x3, pairs matter most", cube, means["pairs"], 10_000, 35, 0.004),
    ]


def unkind(rng: np.random.Generator, runs: int) -> list[World]:
    """Worlds that break what the priors expect, on enough traffic for tests to stop."""
    draw = Effects(rng, runs)
    parts, steps = grid(3, 2, 2), grid(numbers=range(12))
    codes = np.array([["abc".index(str(option)) for option in arm] for arm in parts])
    has_b, last = codes[:, 0] == 1, np.arange(len(parts)) == len(parts) - 1
    # Each change helps alone, and any two together undo it.
    clash = np.where((codes > 0).sum(1) == 1, 0.12, np.where(codes.any(1), -0.05, 0))
    # The additive picture promises a gain that no combination has.
    decoy = np.where(codes.any(1), np.minimum(0.1 * (codes > 0).sum(1) - 0.2, 0), 0)
    weekend = {"weekday_effects": 0.25 * np.outer(has_b, WEEKEND), "launch_weekday": 5}

    def usual(name: str, parts: Parts, logs: Floats, **traffic: Any) -> World:
        return world(name, parts, 0.1 * np.exp(logs), 30_000, 42, 0.005, **traffic)

    return [
        usual("all equal", parts, np.zeros(len(parts))),
        usual("changes that clash", parts, clash + 0.06 * (np.arange(len(parts)) == 1)),
        usual("a decoy: none beats the control", parts, decoy),
        usual("one hidden combination", parts, draw.spike(draw.additive(parts, 0.08), 0.06)),
        usual("a spike on the curve", steps, draw.spike(draw.hill(steps, 0.3, 1.2), 0.06)),
        usual(
            "a cliff after the best step",
            steps,
            np.where(along(steps) < 0.6, 0.6 * along(steps), -0.1),
        ),
        usual("an option is new, and 6% worse", parts, -0.06 * has_b, novelty=0.3 * has_b),
        usual("a combination is new, and 6% worse", parts, -0.06 * last, novelty=0.4 * last),
        usual("an option is resisted, and 8% better", parts, 0.08 * has_b, novelty=-0.25 * has_b),
        usual("an option wins weekends, and is 6% worse", parts, -0.06 * has_b, **weekend),
    ]
