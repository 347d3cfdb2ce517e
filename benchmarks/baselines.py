"""Other ways to run a test, played on the same simulator as ours."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from experiments.stats import Cells, Traffic
from experiments.stats.aggregates.arrays import divide, normalise
from experiments.stats.aggregates.cells import Flags, Floats, Indices
from experiments.stats.simulation.playouts import Playout, Update, play

DRAWS = 512
Weigh = Callable[[Cells, np.random.Generator], Floats]


@dataclass(frozen=True)
class Step:
    weights: Floats
    verdict: NDArray[np.str_]
    arm: Indices
    active: Flags


def chance_best(mean: Floats, variance: Floats, rng: np.random.Generator) -> Floats:
    """For independent normal arms."""
    noise = rng.standard_normal((mean.shape[-1], DRAWS), dtype=np.float32)
    values = np.sqrt(variance + 1e-18).astype(np.float32)[..., None] * noise
    values += (mean - mean[:, :1]).astype(np.float32)[..., None]
    return normalise(np.count_nonzero(values == values.max(1, keepdims=True), axis=-1))


def period_weighted(cells: Cells, rng: np.random.Generator) -> Floats:
    """GrowthBook's bandit at its defaults: cell means weighted by each period's share of units."""
    share = normalise(cells.count.sum(-1))
    mean = divide(cells.total, cells.count)
    variance = divide(cells.total_squares - cells.total * mean, np.maximum(cells.count - 1, 0))
    variance_of_mean = np.vecmat(share**2, divide(np.maximum(variance, 0), cells.count))
    weights = chance_best(np.vecmat(share, mean), variance_of_mean, rng)
    started = (cells.count.sum(1) >= 100).all(-1, keepdims=True)
    return normalise(np.where(started, np.maximum(weights, 0.01), 1))


def pooled(cells: Cells, rng: np.random.Generator) -> Floats:
    """Textbook Thompson sampling, pooled over periods: Beta(1, 1) for a rate, else normal."""
    count, total, squares = (
        values.sum(1) for values in (cells.count, cells.total, cells.total_squares)
    )
    if (total != squares).any():
        mean = divide(total, count)
        return chance_best(mean, divide(divide(squares, count) - mean**2, count), rng)
    shape = (*count.shape, DRAWS // 4)
    values = rng.beta(1 + total[..., None], 1 + (count - total)[..., None], shape)
    return normalise(np.count_nonzero(values == values.max(1, keepdims=True), axis=-1))


def play_baseline(
    weigh: Weigh, traffic: Traffic, runs: int, rng: np.random.Generator, stop_at: float = np.inf
) -> Playout:
    """Stop when a weight passes `stop_at`. At the end, ship the arm with the largest weight."""

    def decide(update: Update) -> Step:
        weights = weigh(update.early or update.cells, rng)
        otherwise = "inconclusive" if update.days == traffic.days else "collecting"
        verdict = np.where(weights.max(-1) > stop_at, "winner", otherwise)
        return Step(weights, verdict, weights.argmax(-1), update.active)

    return play(decide, start_even, traffic, runs, rng)


def start_even(weights: Floats, active: Flags, added: Flags) -> Floats:
    return normalise(active)
