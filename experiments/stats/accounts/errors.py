"""How much less users tell when their accounts, and not they, were drawn.

An account lies whole in one cell: its arm, in its cohort. A cohort is the accounts that were drawn
under the same weights. Large accounts come first, so arms are compared only within a cohort.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from experiments.stats.aggregates.arrays import divide
from experiments.stats.aggregates.cells import Floats, Indices

# An account that is nearly all of its arm leaves no residual to enlarge.
MOST_LEVERAGE = 0.98
# About the standard errors at which verdicts fall. The small-sample correction is right there.
DECIDING_Z = 2.5
ROUNDS = 2


@dataclass(frozen=True)
class Accounts:
    """One entry an account. Its mean is `total` over `size`: its users, or a denominator."""

    cohort: Indices
    arm: Indices
    size: Floats
    total: Floats
    shape: tuple[int, int]  # cohorts, arms

    def by_arm(self, values: Floats) -> Floats:
        return np.bincount(self.arm, values, self.shape[1]).astype(float)

    def by_cell(self, values: Floats) -> Floats:
        cohorts, arms = self.shape
        sums = np.bincount(self.cohort * arms + self.arm, values, cohorts * arms)
        return sums.reshape(-1, arms).astype(float)


@dataclass(frozen=True)
class Fit:
    """Least squares on accounts, with a level for each cohort and an effect for each arm."""

    accounts: Accounts
    user_weight: Floats  # of each account's users

    @cached_property
    def weight(self) -> Floats:
        return self.user_weight * self.accounts.size

    @cached_property
    def _cell_weight(self) -> Floats:
        return self.accounts.by_cell(self.weight)

    @cached_property
    def _shares(self) -> Floats:
        return divide(self._cell_weight, self._cell_weight.sum(1, keepdims=True))

    @cached_property
    def _inverse(self) -> Floats:
        information = np.diag(self._cell_weight.sum(0)) - self._shares.T @ self._cell_weight
        return np.linalg.pinv(information, rcond=1e-10, hermitian=True)

    @property
    def bearing(self) -> Floats:
        """The part of each account's cohort that is in other arms, and so compared with it."""
        return 1 - self._shares[self.accounts.cohort, self.accounts.arm]

    @cached_property
    def leverage(self) -> Floats:
        """How far each account's fitted mean follows its own."""
        cohort, arm = self.accounts.cohort, self.accounts.arm
        mixed = self._shares @ self._inverse
        of_arm = self._inverse[arm, arm] - 2 * mixed[cohort, arm]
        of_arm += np.vecdot(mixed, self._shares)[cohort]
        return self.weight * (divide(1, self._cell_weight.sum(1))[cohort] + of_arm)

    def residuals(self, totals: Floats) -> Floats:
        """Each account's total, less what its cohort and its arm predict."""
        accounts = self.accounts
        sums = accounts.by_cell(self.user_weight * totals)
        effects = self._inverse @ (sums.sum(0) - sums.sum(1) @ self._shares)
        levels = divide(sums.sum(1), self._cell_weight.sum(1)) - self._shares @ effects
        return totals - accounts.size * (levels[accounts.cohort] + effects[accounts.arm])


def total_variance(size: Floats, likeness: float) -> Floats:
    """Of an account's total, as a multiple of one user's variance."""
    return size * (1 - likeness + likeness * size)


def precise_fit(accounts: Accounts, likeness: float) -> Fit:
    """Each account weighs as much as it tells, so that the largest cannot bend the fit to it."""
    return Fit(accounts, divide(accounts.size, total_variance(accounts.size, likeness)))


def colleague_likeness(accounts: Accounts, variance: float) -> float:
    """The correlation between two users of one account, by weighted moments.

    `variance` is that of one user's outcome.
    """
    size, likeness = accounts.size, 0.05
    for _ in range(ROUNDS + 1):
        fit = precise_fit(accounts, likeness)
        free = np.maximum(1 - fit.leverage, 0)
        excess = divide(fit.residuals(accounts.total) ** 2, variance) - free * size
        pairs = size * (size - 1)
        say = divide(pairs, total_variance(size, likeness) ** 2)
        likeness = float(np.clip(divide(say @ excess, say @ (free * pairs)), 0, 1))
    return likeness


def design_effects(
    accounts: Accounts, variance: Floats, likeness: float, more_leverage: Floats | float = 0.0
) -> Floats:
    """For each arm, how many of its users tell as much as one who was drawn alone.

    It is the larger of two estimates. The jackknife by account needs no model, but is too small
    whenever the few accounts that matter happen to be ordinary. The other takes colleagues to be
    as alike everywhere, and is too small where the largest accounts are of another kind.
    `variance` is each arm's, of one user's outcome.
    """
    size, own = accounts.size, variance[accounts.arm]
    effects = np.ones(len(variance))
    # Arms are weighed by their precision, which depends on the result.
    for _ in range(ROUNDS):
        fit = Fit(accounts, divide(1, variance * effects)[accounts.arm])
        leverage = np.minimum(fit.leverage + more_leverage, MOST_LEVERAGE)
        left_out = fit.residuals(accounts.total) / (1 - leverage)
        alone, jackknife, modelled = (
            accounts.by_arm(fit.bearing**2 * spread)
            for spread in (size * own, left_out**2, own * total_variance(size, likeness))
        )
        effects = np.maximum(divide(np.maximum(jackknife, modelled), alone), 1)
    return effects * student_correction(len(size) - float(fit.leverage.sum()))


def student_correction(freedom: float) -> float:
    """The square of Student's quantile over the normal one, by Fisher's expansion."""
    return (1 + (DECIDING_Z**2 + 1) / (4 * max(freedom - 1.5, 1))) ** 2
