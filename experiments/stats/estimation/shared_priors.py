"""A prior under which arms learn from the others that share their parts.

An arm's lasting effect is a sum of blocks: its options' own effects, a curve over each number,
what its options do in pairs, and what is left that is the arm's alone. The data weigh each
block's sizes, so arms that turn out to have nothing in common are treated as unrelated.
"""

import numpy as np

from experiments.stats.aggregates.arrays import add_diagonal, diagonal
from experiments.stats.aggregates.cells import Floats
from experiments.stats.aggregates.parts import Parts

from .blocks import Size, chances_from, integrate_blocks
from .estimates import Estimate

# As shares of the metric's size. Tuned on the benchmark's tuning worlds.
MAIN = (Size(0.015, 0.3), Size(0.05, 0.5), Size(0.2, 0.2))
CURVE = (Size(0.04, 0.3), Size(0.15, 0.5), Size(0.5, 0.2))
DETAIL = (Size(0, 0.7), Size(0.03, 0.2), Size(0.12, 0.1))
PAIR = (Size(0, 0.6), Size(0.02, 0.3), Size(0.07, 0.1))
OWN = (Size(0.005, 0.6), Size(0.03, 0.2), Size(0.1, 0.17), Size(0.35, 0.03))
# One arm that is unlike all its relatives. The chance is that of a test having such an arm.
ODD_ONE = Size(0.2, 0.1)


def shared_prior(parts: Parts, fit: Estimate, unit: Floats) -> Floats:
    """The precision of the arms' differences, for a metric whose size is `unit`."""
    covariance = _average_covariance(parts, fit, unit)
    precision = np.linalg.inv(add_diagonal(covariance, _oddness(covariance, fit, unit)))
    # The arms' common level is free.
    sums = precision.sum(-1, keepdims=True)
    return precision - sums * sums.mT / sums.sum(-2, keepdims=True)


def _average_covariance(parts: Parts, fit: Estimate, unit: Floats) -> Floats:
    """Each block at its variance, averaged over its sizes by how well they explain the data."""
    every_block = (
        *((parts.mains, MAIN), (parts.curves, CURVE), (parts.details, DETAIL)),
        *((parts.pairs, PAIR), (np.eye(parts.arms), OWN)),
    )
    blocks = [(patterns, sizes) for patterns, sizes in every_block if patterns.size]
    design = unit[..., None, None] * np.hstack([patterns for patterns, _ in blocks])
    found = integrate_blocks(
        design.mT @ fit.information @ design,
        np.vecmat(fit.score, design),
        [(patterns.shape[1], sizes) for patterns, sizes in blocks],
    )
    chances = chances_from(found.log_weight)
    covariance = np.zeros(fit.information.shape)
    for (patterns, sizes), chosen in zip(blocks, found.sizes.T, strict=True):
        variances = np.array([size.sd for size in sizes])[chosen] ** 2
        variance = np.tensordot(variances, chances, 1) * unit**2
        covariance += variance[..., None, None] * (patterns @ patterns.T)
    return covariance


def _oddness(covariance: Floats, fit: Estimate, unit: Floats) -> Floats:
    """Further variance for each arm whose data do not fit what the other arms predict for it."""
    evidence = np.concatenate([fit.information, fit.score[..., None]], -1)
    unexplained = np.linalg.solve(np.eye(fit.arms) + fit.information @ covariance, evidence)
    variance = (ODD_ONE.sd * unit[..., None]) ** 2
    growth = 1 + variance * np.maximum(diagonal(unexplained[..., :-1]), 0)
    log_odds = (variance * unexplained[..., -1] ** 2 / growth - np.log(growth)) / 2
    log_odds += np.log(ODD_ONE.chance / fit.arms)
    return variance / (1 + np.exp(-log_odds))
