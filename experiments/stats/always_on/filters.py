"""Kalman filters on the arms' effects, one for each speed of change.

Each is weighed by how well it has predicted, so no half-life need be set. Effects both wander and
jump: a leap that wandering cannot explain is put down to the one arm that explains it best.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from experiments.stats.aggregates.arrays import add_diagonal, diagonal
from experiments.stats.aggregates.cells import Floats
from experiments.stats.estimation.blocks import chances_from

# The standard deviation of a day's change in an effect, and each one's chance before any data.
SPEEDS = np.array([0.003, 0.012, 0.035, 0.1, 0.3, 0.9])
SPEED_CHANCES = np.array([0.35, 0.2, 0.2, 0.15, 0.07, 0.03])
JUMPS_SHARE = 0.85  # of that variance
JUMP = 0.35  # a jump's standard deviation
# However still things have been, any step has this chance of a jump.
LEAST_HAZARD, MOST_HAZARD = 1e-4, 0.2


@dataclass(frozen=True)
class Filters:
    """Arrays have a first axis of speeds, then any runs, then the coefficients."""

    mean: Floats
    covariance: Floats
    log_weight: Floats

    @classmethod
    def starting(cls, prior_sd: Floats) -> Self:
        shape = (len(SPEEDS), *prior_sd.shape)
        covariance = add_diagonal(np.zeros((*shape, shape[-1])), prior_sd**2)
        return cls(np.zeros(shape), covariance, by_speed(np.log(SPEED_CHANCES), shape[:-1]))

    @property
    def chances(self) -> Floats:
        return chances_from(self.log_weight)

    def step(
        self, information: Floats, score: Floats, days: Floats, doubt: Floats | float = 0.0
    ) -> Self:
        """Let each coefficient move for its `days`, add `doubt` to its variance, and read on."""
        change = by_speed(SPEEDS, self.mean.shape) ** 2 * days
        prior = add_diagonal(self.covariance, (1 - JUMPS_SHARE) * change + doubt)
        growth = np.eye(score.shape[-1]) + prior @ information
        kept = np.linalg.inv(growth)  # of a surprise in a coefficient, what the data do not undo
        covariance = kept @ prior
        expected = np.matvec(information, self.mean)
        move = np.matvec(covariance, score - expected)
        fit = np.vecdot(score - expected / 2, self.mean) + np.vecdot(score - expected, move) / 2
        fit -= np.linalg.slogdet(growth)[1] / 2

        # Had one coefficient jumped: the size of that jump, its variance, and the odds that it did.
        surprise = np.vecmat(score - expected, kept)
        variance = 1 / (JUMP**-2 + diagonal(information @ kept))
        size = variance * surprise
        hazard = np.minimum(JUMPS_SHARE * change / JUMP**2 + LEAST_HAZARD, MOST_HAZARD)
        log_odds = np.log(hazard * np.sqrt(variance) / JUMP) + size * surprise / 2
        log_odds = np.where(days > 0, log_odds, -np.inf)
        log_total = np.logaddexp.reduce(log_odds, -1, initial=0)
        chance = np.exp(log_odds - log_total[..., None])
        shift = np.matvec(kept, chance * size)
        covariance += (kept * (chance * (variance + size**2))[..., None, :]) @ kept.mT
        covariance -= shift[..., None] * shift[..., None, :]
        fit += log_total - np.log1p((hazard * (days > 0)).sum(-1))
        return type(self)(
            self.mean + move + shift, (covariance + covariance.mT) / 2, self.log_weight + fit
        )


def by_speed(values: Floats, shape: tuple[int, ...]) -> Floats:
    return np.broadcast_to(values.reshape(-1, *[1] * (len(shape) - 1)), shape)
