"""Whether an arm's lift was larger for the users who came first.

Accounts differ far more than days do, so each account's later users are held against its own
earlier ones, and the arms are compared on that change.
"""

from typing import NamedTuple

import numpy as np

from experiments.stats.aggregates.arrays import divide
from experiments.stats.aggregates.cells import Floats
from experiments.stats.aggregates.moments import ARM, CONTEXT, COUNT, DAY, PERIOD, Moments, X, Y

from .errors import MOST_LEVERAGE, Accounts, Fit, student_correction
from .outcomes import FEWEST_ACCOUNTS


class Fade(NamedTuple):
    """An arm's lift for the earlier half of the users, less that for the later half."""

    change: float
    error: float
    later_share: float


def fade(moments: Moments, shape: tuple[int, int], arm: int, *, is_ratio: bool) -> Fade | None:
    """None unless enough accounts of the arm and of the control have users in both halves."""
    moments = moments.where(np.isin(moments.keys[ARM], [0, arm]))
    days, day = np.unique(moments.keys[DAY], return_inverse=True)
    if len(days) < 2:
        return None
    so_far = np.bincount(day, moments.sums[COUNT]).cumsum() / moments.sums[COUNT].sum()
    last_early = int(np.abs(so_far[:-1] - 0.5).argmin())
    _, first, account = np.unique(moments.keys[CONTEXT], return_index=True, return_inverse=True)

    def by_half(values: Floats) -> Floats:
        halves = np.bincount(2 * account + (day > last_early), values, 2 * len(first))
        return halves.reshape(-1, 2).T.astype(float)

    total, size = map(by_half, moments.about(0.0)[[Y, X if is_ratio else COUNT]])
    both = (size > 0).all(0)
    early, late = total[:, both] / size[:, both]
    weight = 1 / (1 / size[:, both]).sum(0)
    cohort, own_arm = moments.keys[[PERIOD, ARM]][:, first[both]]
    accounts = Accounts(cohort, own_arm, weight, weight * (early - late), shape)
    fit = Fit(accounts, np.ones(len(weight)))
    if accounts.by_arm(1.0 * (fit.bearing > 0))[[0, arm]].min() < FEWEST_ACCOUNTS:
        return None
    pull = divide(np.where(own_arm == arm, fit.bearing, -fit.bearing), fit.bearing**2 @ weight)
    left_out = fit.residuals(accounts.total) / (1 - np.minimum(fit.leverage, MOST_LEVERAGE))
    equal_accounts = weight.sum() ** 2 / (weight @ weight)  # that these are worth
    error = float(np.sqrt(pull**2 @ left_out**2 * student_correction(equal_accounts - 2)))
    return Fade(float(pull @ accounts.total), error, 1 - float(so_far[last_early]))
