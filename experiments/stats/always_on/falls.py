"""Sudden falls in the busiest arm's own mean.

While the other arms are starved, that may be the arm or everyone's traffic, and no comparison can
tell which. So a fall moves no estimate. It adds doubt about that arm, which earns the others
enough traffic to settle the matter by the next update.
"""

from dataclasses import dataclass

import numpy as np

from experiments.stats.aggregates.arrays import divide, only, pick
from experiments.stats.aggregates.cells import Cells, Floats

from .stretches import Scale

CHANCE = 0.003  # of such a fall in any one row, before the data
SIZE = 1.0  # its standard deviation, in the log of the mean
# The level's usual step from row to row, in the same terms: the least assumed, and the most that
# one step counts for.
LEAST_STEP, MOST_STEP = 0.1, 1.0
NEWEST_ROWS = 6
LAG_MARGIN = 1.25


@dataclass(frozen=True)
class Lateness:
    """What is known, beyond the cells, of how late outcomes come."""

    usual_lag: float = 0.0  # what `Falls.lag` has been at earlier updates
    delay_days: float | None = None  # from exposure to outcome, on average, in the slowest arm


UNKNOWN_LATENESS = Lateness()


@dataclass(frozen=True)
class Falls:
    doubt: Floats  # (..., rows, arms), to add to an effect's variance before that row
    lag: Floats  # (...): the largest fall among the newest rows, in the log of the mean


def find_falls(
    cells: Cells, scale: Scale, lengths: Floats, open_share: Floats, lateness: Lateness
) -> Falls:
    """An open row's outcomes are not all in. That explains a fall as large as the usual lag, or
    as the delay gives. If the delay is not known, outcomes may come evenly over the window."""
    count = cells.count
    expected = count * scale.information[..., None, None]
    ratio = divide(divide(cells.total, count) + cells.offset, scale.fit.level[..., None, None])
    seen = np.maximum(ratio, 0) * expected + 0.5
    busiest = np.minimum(count[..., 1:, :], count[..., :-1, :]).argmax(-1)
    steps = pick(np.diff(np.log(seen / (expected + 0.5)), axis=-2), busiest)
    noise = pick(4 / (seen[..., 1:, :] + seen[..., :-1, :]), busiest)
    swings = np.minimum(steps**2 - noise, MOST_STEP**2)
    others = (swings.sum(-1, keepdims=True) - swings) / max(swings.shape[-1] - 1, 1)
    variance = np.maximum(others, LEAST_STEP**2) + noise

    worse = -scale.upward
    size, is_open = worse[..., None] * steps, open_share[..., 1:] > 0
    unripe = np.log(2 + divide(lengths[..., :-1], lengths[..., 1:])) * (worse[..., None] < 0)
    if lateness.delay_days is not None:
        unripe = np.minimum(unripe, np.log1p(2 * divide(lateness.delay_days, lengths[..., 1:])))
    beyond = np.maximum(size - is_open * np.maximum(unripe, LAG_MARGIN * lateness.usual_lag), 0)
    log_odds = np.log(CHANCE) - np.log1p(SIZE**2 / variance) / 2
    log_odds += beyond**2 / 2 * (1 / variance - 1 / (variance + SIZE**2))
    own = size**2 * (beyond > 0) / (1 + np.exp(-log_odds))
    doubt = np.zeros(count.shape)
    doubt[..., 1:, :] = own[..., None] * only(busiest, cells.arms)
    return Falls(doubt, (size * is_open)[..., -NEWEST_ROWS:].max(-1, initial=0))
