"""From the sums of accounts' users to cells that can be read as any experiment's are.

In the sums, CONTEXT names the account and PERIOD its cohort. The cells keep each mean for each
user, but count effective users: as many independent ones as would tell as much.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from experiments.stats.aggregates.arrays import divide
from experiments.stats.aggregates.cells import FIELDS, Cells, Floats
from experiments.stats.aggregates.moments import (
    ARM,
    CONTEXT,
    COUNT,
    PERIOD,
    X_SIZE,
    XX,
    XY,
    Y_SIZE,
    YY,
    Moments,
    X,
    Y,
)
from experiments.stats.aggregates.outcomes import (
    HISTORY_EVIDENCE,
    HISTORY_UNITS,
    LinearisedOutcomes,
    Outcomes,
    Shape,
)
from experiments.stats.estimation.estimates import estimate

from .cohorts import count_accounts
from .errors import Accounts, colleague_likeness, design_effects, precise_fit

# An arm is compared once it has this many accounts that were drawn beside another arm's.
FEWEST_ACCOUNTS = 5

FromSums = Callable[[Moments, Shape], Outcomes]


@dataclass(frozen=True, kw_only=True)
class AccountOutcomes(Outcomes):
    accounts: Floats  # by arm: those that were drawn beside another arm's
    likeness: float | None = None  # the correlation between colleagues


def account_outcomes(
    moments: Moments, shape: Shape, from_sums: FromSums, *, is_ratio: bool
) -> AccountOutcomes:
    """`from_sums` gives the metric's cells as if its users had been drawn one by one."""
    moments, compared = comparable(moments, shape)
    plain = from_sums(moments if is_ratio else _less_history(moments, 0), shape).cells
    variance = float(estimate(plain).pooled_variance)
    if not variance:
        return AccountOutcomes(plain, accounts=compared)
    accounts, history = _by_account(moments, shape, plain.offset)
    if is_ratio:
        return _counted_by_account(plain, _over_denominator(accounts, history, plain), compared)
    slope, explained, leverage = _history_slope(accounts, history, variance)
    # With rare events, one user who has both would pass the test of correlation alone.
    both = moments.sums[COUNT, (moments.keys[[Y_SIZE, X_SIZE]] != 0).all(axis=0)].sum()
    if not slope or both < HISTORY_UNITS:
        return _counted_by_account(plain, accounts, compared)
    moments = _less_history(moments, slope)
    cells = from_sums(moments, shape).cells
    accounts, _ = _by_account(moments, shape, cells.offset)
    found = _counted_by_account(cells, accounts, compared, leverage)
    return replace(found, variance_reduction=explained)


def linearised_outcomes(found: Outcomes, details: Moments, compared: Floats) -> AccountOutcomes:
    """For a figure that is no mean, such as a quantile. `found` was made from these `details`."""
    if not isinstance(found, LinearisedOutcomes) or not estimate(found.cells).pooled_variance:
        return AccountOutcomes(found.cells, accounts=compared)
    accounts = _summed(details, found.cells.count.shape, found.sizes, found.totals)
    return _counted_by_account(found.cells, accounts, compared)


def comparable(moments: Moments, shape: Shape) -> tuple[Moments, Floats]:
    """The groups of the arms that have enough accounts to compare, and each arm's number."""
    counts = count_accounts(moments, shape)
    compared = counts[(counts > 0).sum(1) > 1].sum(0)
    return moments.where((compared >= FEWEST_ACCOUNTS)[moments.keys[ARM]]), compared


def _summed(moments: Moments, shape: tuple[int, ...], sizes: Floats, totals: Floats) -> Accounts:
    _, first, account = np.unique(moments.keys[CONTEXT], return_index=True, return_inverse=True)
    cohort, arm = moments.keys[[PERIOD, ARM]][:, first]
    size, total = (np.bincount(account, values).astype(float) for values in (sizes, totals))
    return Accounts(cohort, arm, size, total, (shape[0], shape[1]))


def _by_account(moments: Moments, shape: Shape, offset: float) -> tuple[Accounts, Floats]:
    """The accounts, and each one's total of x."""
    y, x, count = moments.about([[offset], [0.0]])[[Y, X, COUNT]]
    return _summed(moments, shape, count, y), _summed(moments, shape, count, x).total


def _over_denominator(accounts: Accounts, denominator: Floats, cells: Cells) -> Accounts:
    """An account weighs by its denominator, on the scale at which an arm's adds up to its users."""
    scale = divide(cells.count.sum(0), accounts.by_arm(denominator))[accounts.arm]
    return replace(accounts, size=np.abs(scale * denominator), total=scale * accounts.total)


def _counted_by_account(
    cells: Cells, accounts: Accounts, compared: Floats, more_leverage: Floats | float = 0.0
) -> AccountOutcomes:
    fit = estimate(cells)
    likeness = colleague_likeness(accounts, float(fit.pooled_variance))
    effects = design_effects(accounts, fit.variance, likeness, more_leverage)
    effective = replace(cells, **{name: getattr(cells, name) / effects for name in FIELDS})
    return AccountOutcomes(effective, accounts=compared, likeness=likeness)


def _history_slope(
    accounts: Accounts, history: Floats, variance: float
) -> tuple[float, float, Floats]:
    """The slope of accounts' outcomes on their history, the share explained, and their leverage.

    It is fitted between accounts, where nearly all the error lies. One user's history says far
    less of that user than an account's does of the account.
    """
    none = 0.0, 0.0, np.zeros(len(history))
    if not history.any():
        return none
    fit = precise_fit(accounts, colleague_likeness(accounts, variance))
    weight = divide(fit.user_weight, accounts.size)
    y, x = fit.residuals(accounts.total), fit.residuals(history)
    yy, xx, xy = weight @ y**2, weight @ x**2, weight @ (x * y)
    if not yy or xx <= 1e-9 * (weight @ history**2):
        return none
    explained = min(float(xy / xx * xy / yy), 1.0)
    if explained * (len(history) - fit.leverage.sum()) < HISTORY_EVIDENCE**2:
        return none
    return float(xy / xx), explained, weight * x**2 / xx


def _less_history(moments: Moments, slope: float) -> Moments:
    """The sums of y - slope (x - mean x), with no x left."""
    mean = divide(moments.about(0.0)[X].sum(), moments.sums[COUNT].sum())
    origins, sums = moments.origins.copy(), moments.sums.copy()
    origins[Y] -= slope * (origins[X] - mean)
    sums[Y] -= slope * sums[X]
    sums[YY] += slope * (slope * sums[XX] - 2 * sums[XY])
    origins[X], sums[[X, XX, XY]] = 0, 0
    return Moments(moments.keys, origins, sums)
