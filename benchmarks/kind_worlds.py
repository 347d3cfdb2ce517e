"""Worlds for the kinds of metric, most of which break an assumption.

A world draws one day's units, given the day and each unit's effect: 0 for none, or 1.
Those that are `held_out` had no part in the design of the estimates.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from experiments.stats.aggregates.cells import Floats
from experiments.stats.aggregates.details import Lists

Rng = np.random.Generator
# Each unit's aggregate, as the database would give it, and its list.
Drawn = tuple[Floats, Lists | None]


@dataclass(frozen=True)
class World:
    name: str
    metric: dict[str, Any]
    draw: Callable[[Rng, int, Floats], Drawn]
    daily_units: int = 1000
    held_out: bool = False


def _values(counts: np.ndarray, values: Floats) -> Drawn:
    return counts.astype(float), Lists(values, counts)


def _latencies(rng: Rng, counts: np.ndarray, alike: float = 0.7) -> Floats:
    """Lognormal about 600, where `alike` of the variance belongs to the unit."""
    own = np.repeat(rng.standard_normal(len(counts)), counts)
    noise = rng.standard_normal(counts.sum())
    return 600 * np.exp(0.6 * (alike**0.5 * own + (1 - alike) ** 0.5 * noise))


def _heavy_counts(rng: Rng, units: int) -> np.ndarray:
    """One unit in a hundred has over 30 values, and they hold a fifth of all."""
    return np.minimum(rng.lognormal(0.6, 1.25, units), 400).astype(int)


def _drift(day: int) -> float:
    return 1 + 0.04 * day + 0.2 * (day % 7 >= 5)


def alike(rng: Rng, day: int, effect: Floats) -> Drawn:
    counts = rng.poisson(4, len(effect))
    return _values(counts, _latencies(rng, counts) * np.repeat(1 - 0.12 * effect, counts))


def heavy_users(rng: Rng, day: int, effect: Floats) -> Drawn:
    counts = _heavy_counts(rng, len(effect))
    slower = np.repeat((1 + counts) ** 0.1 * (1 - 0.15 * effect), counts)
    return _values(counts, _latencies(rng, counts) * slower)


def whole_numbers(rng: Rng, day: int, effect: Floats) -> Drawn:
    """Exactly a twentieth of the control's values are above 5, so its p95 is at a step."""
    counts = rng.poisson(3, len(effect))
    seconds = _latencies(rng, counts) / 600 * 5 / np.exp(0.6 * 1.6449)
    return _values(counts, np.ceil(seconds * np.repeat(1 - 0.3 * effect, counts)))


def bimodal(rng: Rng, day: int, effect: Floats) -> Drawn:
    """One request in twenty misses the cache, so the control's p95 lies between the two modes."""
    counts = rng.poisson(3, len(effect))
    misses = np.repeat(rng.beta(0.5, 9.5, len(effect)) * (1 - 0.4 * effect), counts)
    typical = np.where(rng.random(counts.sum()) < misses, 2000, 200)
    return _values(counts, typical * rng.lognormal(0, 0.2, counts.sum()))


def drifting(rng: Rng, day: int, effect: Floats) -> Drawn:
    counts = rng.poisson(3, len(effect))
    return _values(counts, _latencies(rng, counts) * _drift(day) - np.repeat(220 * effect, counts))


def thin_tail(rng: Rng, day: int, effect: Floats) -> Drawn:
    counts = rng.poisson(1.5, len(effect))
    values = 100 * (1 + rng.pareto(2.5, counts.sum()))
    return _values(counts, values * np.repeat(1 - 0.25 * effect, counts))


def mostly_zero(rng: Rng, day: int, effect: Floats) -> Drawn:
    """Waits in whole seconds, of which most are none, from units of very unequal weight."""
    counts = _heavy_counts(rng, len(effect))
    waits = np.repeat(rng.random(len(effect)) < 0.3, counts) * _latencies(rng, counts) / 20
    return _values(counts, np.round(waits * np.repeat(1 - 0.25 * effect, counts)))


def checkout(rng: Rng, day: int, effect: Floats) -> Drawn:
    """The rate drifts, and many pay before they ever see the cart."""
    units = len(effect)
    carts = rng.random(units) < 0.3 * _drift(day)
    pays = carts & (rng.random(units) < 0.4 + 0.1 * effect)
    early = rng.random(units) < 0.2
    owner, step = np.nonzero(np.column_stack([early, carts, pays]))
    numbers = np.column_stack([step != 1, step, step]).ravel().astype(float)
    return np.zeros(units), Lists(numbers, 3 * np.bincount(owner, minlength=units))


def habits(rng: Rng, day: int, effect: Floats) -> Drawn:
    """Most come seldom, and some every day."""
    habit = rng.beta(0.3, 1.2, len(effect)) ** (1 / (_drift(day) + 0.2 * effect))
    return rng.binomial(7, habit).astype(float), None


def refunds(rng: Rng, day: int, effect: Floats) -> Drawn:
    """Orders have a long tail, and large ones are returned more often."""
    units = len(effect)
    gross = (rng.random(units) < 0.2 * _drift(day)) * rng.lognormal(3.5, 1, units)
    chance = np.where(gross > 50, 0.45, 0.25) * (1 - 0.7 * effect)
    returned = (gross > 0) & (rng.random(units) < chance)
    return gross * ~returned, Lists(gross[returned], returned.astype(int))


def _quantile(share: float) -> dict[str, Any]:
    return {"kind": "quantile", "quantile": share, "higher_is_better": False}


WORLDS = (
    World("p95, a unit's values alike", _quantile(0.95), alike),
    World("p95, heavy users", _quantile(0.95), heavy_users),
    World("p95, whole numbers", _quantile(0.95), whole_numbers),
    World("p95, between two modes", _quantile(0.95), bimodal),
    World("p95, drifting", _quantile(0.95), drifting),
    World("p99, few values in a Pareto tail", _quantile(0.99), thin_tail, held_out=True),
    World("p90, mostly zeros, heavy users", _quantile(0.9), mostly_zero, held_out=True),
    World("funnel, drifting", {"kind": "funnel", "steps": ["cart", "pay"]}, checkout),
    World("active days, drifting", {"kind": "active_days"}, habits),
    World("net sum, drifting", {"kind": "sum", "subtract_event": "refund"}, refunds),
)
