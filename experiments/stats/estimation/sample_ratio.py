"""Did units reach the arms in the shares that each period's weights promised?

Two likelihood-ratio tests: of all periods together, for a small fault that lasts, and of each
period alone, for a large and brief one. A fixed level would cry wolf sooner or later, so it
falls with the root of the number of looks, which bounds the chance of ever raising a false alarm.
"""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from experiments.stats.aggregates.cells import Floats

FIRST_LEVEL = 0.001
# The tests of single periods share this part of the level between them.
SINGLE_PERIODS = 0.1
# Units in an arm of weight zero are a fault by themselves, once they are more than a few.
STRAY_UNITS, STRAY_SHARE = 5, 0.001


@dataclass(frozen=True)
class Mismatch:
    """The arm that is furthest off; `period` is set when the fault shows in that period alone."""

    arm: int
    units: int
    expected: float
    period: int | None = None
    misplaced: float = field(default=0.0, compare=False)  # units, over all arms and periods


def find_mismatch(counts: ArrayLike, weights: ArrayLike, looks: int = 1) -> Mismatch | None:
    """Both arrays are shaped (periods, arms). `looks` counts this check and the earlier ones."""
    counts, weights = np.asarray(counts, float), np.asarray(weights, float)
    stray = counts * (weights == 0)
    mismatch = _among_served(counts - stray, weights, looks)
    if stray.sum() < max(STRAY_UNITS, STRAY_SHARE * counts.sum()):
        return mismatch
    arm = int(stray.sum(axis=0).argmax())
    misplaced = float(stray.sum()) + (mismatch.misplaced if mismatch else 0)
    return Mismatch(arm, int(stray[:, arm].sum()), 0.0, misplaced=misplaced)


def _among_served(counts: Floats, weights: Floats, looks: int) -> Mismatch | None:
    periods = np.flatnonzero(counts.sum(axis=1))
    if not len(periods):
        return None
    counts, weights = counts[periods], weights[periods]
    expected = weights * (counts.sum(axis=1) / weights.sum(axis=1))[:, None]
    counts, expected = (np.vstack([rows.sum(axis=0), rows]) for rows in (counts, expected))
    ratio = np.divide(counts, expected, out=np.ones_like(counts), where=counts > 0)
    # The last factor keeps arms that expect only a unit or two from inflating the statistic.
    deviance = 2 * (counts * np.log(ratio) - counts + expected) * expected / (expected + 1 / 3)

    level = FIRST_LEVEL / math.sqrt(looks)
    statistics, freedoms = deviance.sum(axis=1), (expected > 0).sum(axis=1) - 1
    failed = np.zeros(len(counts), bool)
    for row in np.flatnonzero((statistics > freedoms) & (freedoms > 0)):
        share = SINGLE_PERIODS / len(periods) if row else 1
        failed[row] = chi_square_tail(statistics[row], freedoms[row]) < level * share
    if not failed.any():
        return None
    row = failed.argmax()
    # Of two arms that are about equally far off, name the one that lost units.
    arm = int((deviance[row] * np.where(counts[row] < expected[row], 2, 1)).argmax())
    surplus = np.maximum(counts - expected, 0).sum(axis=1) * failed
    return Mismatch(
        arm,
        int(counts[row, arm]),
        float(expected[row, arm]),
        period=int(periods[row - 1]) if row else None,
        misplaced=float(max(surplus[0], surplus[1:].sum())),
    )


def chi_square_tail(statistic: float, freedom: int) -> float:
    """The chance of a statistic this large: a finite series, for whole degrees of freedom."""
    half = statistic / 2
    powers = np.arange(freedom % 2 / 2, freedom / 2)
    series = sum(math.exp(n * math.log(half) - half - math.lgamma(n + 1)) for n in powers)
    return series + freedom % 2 * math.erfc(math.sqrt(half))
