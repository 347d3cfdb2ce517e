"""From units' values to the cells that `review` reads: the cap, CUPED and the delta method.

Each step is a linear change to a unit's outcome, so it can be made on sums alone.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .arrays import divide
from .cells import Cells, Floats
from .moments import ARM, COUNT, SIZE_BIAS, X_SIZE, XX, XY, Y_SIZE, YY, Moments, X, Y, size_of

Shape = tuple[int, int]

# History is used once its correlation with the outcome is this many standard errors from zero,
# and this many units have both history and an outcome. Before that it would only add noise.
HISTORY_EVIDENCE = 3.0
HISTORY_UNITS = 10
# History is grouped by powers of 16. Its cap need not be fine, and groups multiply by its sizes.
HISTORY_STEP = 4
# A period's own ratio gets half the say when this many of its units have a denominator.
PERIOD_RATIO_UNITS = 20


@dataclass(frozen=True)
class Outcomes:
    cells: Cells
    variance_reduction: float = 0.0


@dataclass(frozen=True, kw_only=True)
class LinearisedOutcomes(Outcomes):
    """Of a figure that is no mean. It moves as the sum of `totals` over that of `sizes` does.

    These have an entry for each group that it was made from. An arm's sizes add up to its units.
    """

    sizes: Floats
    totals: Floats


def automatic_cap(moments: Moments, column: int = Y, headroom: int = 2) -> float | None:
    """`headroom` times the group edge above the 99.9th percentile of non-zero magnitudes.

    In small samples that percentile is the largest value, which may be the mistyped one,
    so up to five of the largest are always passed over.
    """
    sizes = np.abs(moments.keys[Y_SIZE + column])
    units = np.bincount(sizes, moments.sums[COUNT] * (sizes > 0))
    nonzero = int(units.sum())
    if nonzero < 2:
        return None
    passed_over = max(nonzero // 1000, min(5, math.ceil(math.sqrt(nonzero) / 3)))
    size = int(np.searchsorted(units.cumsum(), nonzero - passed_over))
    return headroom * 2.0 ** min(size - SIZE_BIAS, 1000)


def history_cap(moments: Moments) -> float | None:
    return automatic_cap(moments, X, headroom=1)


def capped(moments: Moments, cap: float | None, column: int = Y) -> tuple[Moments, int]:
    """Hold values within plus or minus `cap`, a power of two, and count the units changed."""
    if cap is None:
        return moments, 0
    sizes = moments.keys[Y_SIZE + column]
    over = np.abs(sizes) > size_of(cap)
    origins, sums = moments.origins.copy(), moments.sums.copy()
    origins[column, over] = cap * np.sign(sizes[over])
    sums[np.ix_([column, YY + column, XY], over)] = 0
    return Moments(moments.keys, origins, sums), int(sums[COUNT, over].sum())


def capped_together(moments: Moments, caps: Sequence[float | None]) -> tuple[Moments, int]:
    """Halve a unit's y and x until both are within their caps, and count the units changed.

    The unit keeps its own ratio and only weighs less. Capping the parts apart would change it.
    """
    halvings = np.zeros(moments.keys.shape[1], np.int64)
    for column, cap in enumerate(caps):
        if cap is not None:
            halvings = np.maximum(halvings, np.abs(moments.keys[Y_SIZE + column]) - size_of(cap))
    scale, sums = 0.5**halvings, moments.sums.copy()
    sums[[Y, X]] *= scale
    sums[[YY, XX, XY]] *= scale**2
    return Moments(moments.keys, moments.origins * scale, sums), int(
        sums[COUNT, halvings > 0].sum()
    )


def plain_figures(
    moments: Moments, arms: int, *, ratio: bool = False
) -> list[tuple[int, float, float | None]]:
    """Each arm's units, total and mean. A ratio's total is its numerator's."""
    sums = moments.about(0.0)
    units, totals, denominators = (
        np.bincount(moments.keys[ARM], sums[row], arms).tolist()
        for row in (COUNT, Y, X if ratio else COUNT)
    )
    return [
        (int(count), float(total), total / denominator if denominator else None)
        for count, total, denominator in zip(units, totals, denominators, strict=True)
    ]


def mean_outcomes(moments: Moments, shape: Shape) -> Outcomes:
    """Cells of y - slope (x - mean x): the outcome less what earlier history predicts (CUPED).

    One slope serves all arms. It is fitted within cells, so that neither an arm's effect nor
    drift over time can leak into it. With unrelated or absent history it is zero.
    """
    units = max(moments.sums[COUNT].sum(), 1)
    mean_y, mean_x = moments.about(0.0)[[Y, X]].sum(axis=1) / units
    centred = _cell_sums(moments, shape, mean_y, mean_x)
    slope, reduction = _history_slope(moments, centred)
    # Subtract a level only where it would otherwise swamp the variance.
    offset = float(np.trunc(mean_y)) if mean_y**2 > 1e6 * centred[YY].sum() / units + 1e6 else 0.0
    y, x, yy, xx, xy, count = _cell_sums(moments, shape, offset, mean_x)
    nonzero = moments.by_cell(moments.sums[COUNT] * (moments.keys[Y_SIZE] != 0), shape)
    squares = np.maximum(yy - 2 * slope * xy + slope**2 * xx, 0)
    return Outcomes(Cells(count, y - slope * x, squares, nonzero, offset=offset), reduction)


def ratio_outcomes(moments: Moments, shape: Shape) -> Outcomes:
    """Cells of r + (y - r x) / (the arm's mean x), whose mean is the ratio (the delta method).

    r is the period's ratio plus the arm's departure from it. Taking each arm's ratio over all
    periods instead would confound it with time once weights move. An arm with no denominator
    has no ratio, and so no cells.
    """
    y, x, yy, xx, xy, count = _cell_sums(moments, shape, 0.0, 0.0)
    informative = moments.by_cell(moments.sums[COUNT] * (moments.keys[X_SIZE] != 0), shape)
    overall = divide(y.sum(), x.sum())
    say = informative.sum(axis=1) / (informative.sum(axis=1) + PERIOD_RATIO_UNITS)
    level = (overall + say * divide((y - overall * x).sum(axis=1), x.sum(axis=1)))[:, None]
    ratio = level + divide((y - level * x).sum(axis=0), x.sum(axis=0))
    scale = divide(count.sum(axis=0), x.sum(axis=0))
    residual = scale * (y - ratio * x)
    squares = scale**2 * np.maximum(yy - 2 * ratio * xy + ratio**2 * xx, 0)
    count = count * (scale != 0)
    nonzero = moments.by_cell(moments.sums[COUNT] * (moments.keys[Y_SIZE] != 0), shape)
    return Outcomes(
        Cells(
            count,
            count * ratio + residual,
            count * ratio**2 + 2 * ratio * residual + squares,
            np.minimum(nonzero, informative),
        )
    )


def _cell_sums(moments: Moments, shape: Shape, origin_y: float, origin_x: float) -> Floats:
    return np.array(
        [moments.by_cell(row, shape) for row in moments.about([[origin_y], [origin_x]])]
    )


def _history_slope(moments: Moments, sums: Floats) -> tuple[float, float]:
    """The slope of outcome on history, and the share of variance that it removes."""
    y, x, count = sums[Y], sums[X], np.maximum(sums[COUNT], 1)
    yy = (sums[YY] - y * y / count).sum()
    xx = (sums[XX] - x * x / count).sum()
    xy = (sums[XY] - x * y / count).sum()
    # A constant column leaves only rounding error here, which must not pass for variance.
    if yy <= 1e-9 * sums[YY].sum() or xx <= 1e-9 * sums[XX].sum():
        return 0.0, 0.0
    explained = min(float(xy / xx * xy / yy), 1.0)
    freedom = (count - 1).sum()
    # With rare events, one unit that has both would pass the test of correlation by itself.
    both = moments.sums[COUNT, (moments.keys[[Y_SIZE, X_SIZE]] != 0).all(axis=0)].sum()
    if explained * freedom < HISTORY_EVIDENCE**2 or (xy > 0 and both < HISTORY_UNITS):
        return 0.0, 0.0
    return float(xy / xx), explained
