"""What the arms' effects may be, given the estimate and a normal prior."""

import math
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from experiments.stats.aggregates.arrays import (
    add_diagonal,
    best,
    diagonal,
    normalise,
    only,
    variance_against,
)
from experiments.stats.aggregates.cells import Flags, Floats, Indices

from .estimates import Estimate

Noise = NDArray[np.float32]
# Runs are drawn a block at a time, so that the draws stay in the processor's cache.
BLOCK = 1 << 17
# Tests stop, and arms are starved, at lucky moments. Unwidened, a 95% interval covers about 93%.
WIDEN = 1.08
# A table, since NumPy has no error function.
_Z = np.linspace(0, 8, 401)
_LOG_EXCESS = np.log(
    [math.exp(-z * z / 2) / math.sqrt(math.tau) - z * math.erfc(z / math.sqrt(2)) / 2 for z in _Z]
)


@dataclass(frozen=True)
class Posterior:
    """A normal belief about the effects. Only differences between arms have a meaning."""

    mean: Floats
    covariance: Floats

    def against(self, arm: Indices) -> Floats:
        """The standard deviation of each arm's difference from `arm`."""
        return np.sqrt(variance_against(self.covariance, arm))

    def interval(self, alpha: float = 0.05, widen: Floats | float = WIDEN) -> tuple[Floats, Floats]:
        """Bounds on each arm less the control."""
        centre = self.mean - self.mean[..., :1]
        z = -widen * NormalDist().inv_cdf(alpha / 2)
        margin = z * self.against(np.zeros(centre.shape[:-1], np.intp))
        return centre - margin, centre + margin


@dataclass(frozen=True)
class Mixture:
    """A belief that is one of several normal ones, which lie along a first axis."""

    chances: Floats
    parts: Posterior

    @cached_property
    def mean(self) -> Floats:
        return self.average(self.parts.mean)

    def average(self, values: Floats) -> Floats:
        """Over the parts, of a figure of each arm."""
        return (self.chances[..., None] * values).sum(0)


def expected_excess(z: Floats) -> Floats:
    """E[max(Z - z, 0)] for a standard normal Z."""
    return np.exp(np.interp(abs(z), _Z, _LOG_EXCESS)) + np.maximum(-z, 0)


def wide_prior(fit: Estimate, practical_difference: float) -> Floats:
    """A prior standard deviation that lets arms differ by about the metric's whole level."""
    wide = np.maximum(fit.scale / 2, 2 * practical_difference)
    # A level far from zero, such as a timestamp's, says nothing about the size of effects.
    limit = 100 * np.sqrt(fit.pooled_variance)
    return np.where(limit > 0, np.minimum(wide, limit), np.where(wide > 0, wide, 1))


def unrelated_prior(arms: int, prior_sd: Floats) -> Floats:
    """The precision of the differences between arms that have nothing in common."""
    return (np.eye(arms) - 1 / arms) / prior_sd[..., None, None] ** 2


def posterior(fit: Estimate, prior_sd: Floats, prior: Floats | None = None) -> Posterior:
    """Arms are unrelated, unless `prior` gives the precision of their differences."""
    precision = fit.information + (unrelated_prior(fit.arms, prior_sd) if prior is None else prior)
    # The arms' common level is not identified: pin it at the best-known arm.
    own = diagonal(precision)
    pin = only(own.argmax(-1), fit.arms) * (own + prior_sd[..., None] ** -2)
    covariance = np.linalg.inv(add_diagonal(precision, pin))
    return Posterior(np.matvec(covariance, fit.score), covariance)


def log_marginal_likelihood(fit: Estimate, belief: Posterior) -> Floats:
    """How well the prior behind `belief` explains `fit`, up to a constant of that prior."""
    # The pinned arm's variance is the least, and no part of the differences.
    pinned = diagonal(belief.covariance).min(-1)
    spread = np.linalg.slogdet(belief.covariance)[1] - np.log(pinned)
    return (np.vecdot(belief.mean, fit.score) + spread) / 2


def draw_noise(rng: np.random.Generator, arms: int, draws: int) -> Noise:
    """Standard normal draws in mirrored pairs, which all runs share."""
    half = rng.standard_normal((arms, (draws + 1) // 2), dtype=np.float32)
    return np.concatenate([half, -half], axis=1)


@dataclass(frozen=True)
class Contest:
    """Which of the active arms is best, from draws of a posterior."""

    belief: Posterior | Mixture
    active: Flags
    noise: Noise

    @cached_property
    def leader(self) -> Indices:
        """The arm with the highest mean, and so the least expected loss."""
        return best(self.belief.mean, self.active)

    @property
    def chance_best(self) -> Floats:
        return self._drawn[0]

    @property
    def expected_loss(self) -> Floats:
        """What a unit is expected to lose on each arm, against the best active arm."""
        return self._drawn[1]

    @cached_property
    def _drawn(self) -> tuple[Floats, Floats]:
        if isinstance(self.belief, Mixture):
            parts = self.belief.parts
            each = Contest(parts, np.broadcast_to(self.active, parts.mean.shape), self.noise)
            return self.belief.average(each.chance_best), self.belief.average(each.expected_loss)
        arms, draws = self.noise.shape
        mean = self.belief.mean.reshape(-1, arms)
        active = self.active.reshape(-1, arms)
        leader = self.leader.reshape(-1)
        rows = np.arange(len(mean))
        root = np.linalg.cholesky(self.belief.covariance.reshape(-1, arms, arms))
        # Drawn as differences from the leader, in units that single precision can hold.
        scale = root[rows, leader, leader][:, None]
        gap = (mean - mean[rows, leader, None]) / scale
        root = ((root - root[rows, leader, None]) / scale[..., None]).astype(np.float32)
        centre = np.where(active, gap, -np.inf).astype(np.float32)

        wins, excess = np.empty(mean.shape), np.empty((len(mean), 1))
        step = max(1, BLOCK // (arms * draws))
        for start in range(0, len(mean), step):
            block = slice(start, start + step)
            values = (root[block].reshape(-1, arms) @ self.noise).reshape(-1, arms, draws)
            values += centre[block, :, None]
            top = values.max(1, keepdims=True)
            wins[block] = np.bitwise_count(np.packbits(values == top, axis=-1)).sum(-1)
            excess[block] = top.mean(-1)
        shape = self.belief.mean.shape
        loss = np.maximum(excess - gap, 0) * scale
        return normalise(wins).reshape(shape), loss.reshape(shape)
