"""Wald's sequential test between arms, which survives a look every night.

An average of likelihood ratios survives it too, so a test can have several alternatives.
"""

from typing import NamedTuple

import numpy as np

from experiments.stats.aggregates.cells import Floats, Indices

from .estimates import Estimate


class Alternatives(NamedTuple):
    """Their distances above the null, in practical differences, and their weights."""

    steps: Floats
    weights: Floats


# Nearly all weight is on one practical difference. The rest lets a gap that is many times larger
# count in full: against one small step alone, ten standard errors could go unproved.
WALD = Alternatives(4.0 ** np.arange(6), np.array([0.98, *[0.004] * 5]))
# From a tie to a wide lead. Each raises false alarms only while the error is near its own size,
# which within one test holds for at most two of them: so the first three take half of alpha each.
NOT_BEHIND = Alternatives(np.array([1.75, 5, 14, 50, 200, 800]), np.repeat([0.5, 0.02], 3))


def log_likelihood_ratio(
    above_null: Floats, precision: Floats, unit: float, alternatives: Alternatives = WALD
) -> Floats:
    """The evidence against a null, for a difference estimated to lie that far above it."""
    steps = unit * alternatives.steps
    ratios = steps * (above_null[..., None] - steps / 2) * precision[..., None]
    return np.log(np.exp(np.clip(ratios, -50, 50)) @ alternatives.weights) * (precision > 0)


def bar(alpha: float, comparisons: int = 1) -> float:
    return float(np.log(max(comparisons, 1) / alpha))


def evidence(fit: Estimate, arm: Indices, practical_difference: float, alpha: float) -> Floats:
    """How far `arm` is toward clearing each arm: 1 or more clears it.

    A treatment must refute a tie with the control. In every other pair it is enough to refute
    trailing by the practical difference.
    """
    behind, precision = fit.against(arm)
    null = np.where(np.arange(fit.arms) == 0, 0, -practical_difference)
    needed = np.where(arm == 0, bar(alpha), bar(alpha, fit.arms - 1))[..., None]
    return log_likelihood_ratio(-behind - null, precision, practical_difference) / needed


def evidence_not_behind(
    fit: Estimate, arm: Indices, practical_difference: float, alpha: float
) -> Floats:
    """How far `arm` is toward refuting that it trails each arm by the practical difference."""
    behind, precision = fit.against(arm)
    above_null = practical_difference - behind
    ratio = log_likelihood_ratio(above_null, precision, practical_difference, NOT_BEHIND)
    return ratio / bar(alpha)
