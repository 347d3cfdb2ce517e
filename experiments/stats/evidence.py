"""Wald's sequential test between arms, which survives a look every night."""

import numpy as np

from .cells import Floats, Indices
from .estimates import Estimate

# Distances from "a practical difference behind" to each alternative, in practical differences.
STEPS = np.array([1.75, 5, 14])
# Each can raise a false alarm only while the error is near its own size. A test's errors shrink
# too little between its first and last look for more than two of them to be in that range.
STEPS_IN_RANGE = 2


def log_likelihood_ratio(beyond_margin: Floats, precision: Floats, step: float) -> Floats:
    """The evidence that a difference lies `step` / 2 above a margin, not `step` / 2 below it."""
    return step * beyond_margin * precision


def bar(alpha: float, comparisons: int) -> float:
    return float(np.log(max(comparisons, 1) / alpha))


def evidence(fit: Estimate, arm: Indices, practical_difference: float, alpha: float) -> Floats:
    """How far `arm` is toward clearing each arm: 1 or more clears it.

    A treatment must beat the control by the practical difference rather than tie with it. In
    every other pair it is enough to tie rather than trail by that much.
    """
    behind, precision = fit.against(arm)
    is_control = np.arange(fit.arms) == 0
    margin = np.where(is_control, 0.5, -0.5) * practical_difference
    needed = np.where(arm == 0, bar(alpha, 1), bar(alpha, fit.arms - 1))[..., None]
    return log_likelihood_ratio(-behind - margin, precision, practical_difference) / needed


def evidence_not_behind(
    fit: Estimate, arm: Indices, practical_difference: float, alpha: float
) -> Floats:
    """How far `arm` is toward showing that no arm is a practical difference ahead of it.

    The likelihood ratio is averaged over alternatives from a tie to a wide lead, so that a rival
    far behind is dismissed on few units. An average of such ratios still survives nightly looks.
    """
    behind, precision = fit.against(arm)
    ratios = [
        log_likelihood_ratio(practical_difference - behind - step / 2, precision, step)
        for step in practical_difference * STEPS
    ]
    needed = bar(alpha * len(STEPS) / STEPS_IN_RANGE, 1)
    return np.log(np.exp(np.clip(ratios, -50, 50)).mean(0)) / needed
