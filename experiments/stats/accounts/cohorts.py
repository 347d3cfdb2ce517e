"""A cohort is the accounts that were drawn under the same weights.

In an experiment's sums, CONTEXT names the account.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from experiments.stats.aggregates.cells import Floats, Indices
from experiments.stats.aggregates.moments import CONTEXT, DAY, PERIOD, SEGMENT, Moments

# Accounts are compared only within their cohort, and a lone one with none. Cohorts also grow with
# the test, so that they stay few.
ACCOUNTS_AN_ARM = 10
SHARE_OF_ACCOUNTS = 0.2


def accounts_to_wait(present: float, all_accounts: float, arms: int) -> int:
    """How many more the `present` cohort needs before the weights may move."""
    due = max(ACCOUNTS_AN_ARM * arms, SHARE_OF_ACCOUNTS * all_accounts)
    return max(math.ceil(due - present), 0)


def cohort_of_each(weights: Sequence[Sequence[float]]) -> Indices:
    """For each period, the index of the first one that had its weights."""
    firsts: dict[tuple[float, ...], int] = {}
    return np.array([firsts.setdefault(tuple(row), index) for index, row in enumerate(weights)])


def in_cohorts(moments: Moments, cohort_of_period: Indices) -> Moments:
    """All of an account's groups take the cohort of its earliest period, in place of their own."""
    ids, account = np.unique(moments.keys[CONTEXT], return_inverse=True)
    earliest, of_units = np.full(len(ids), len(cohort_of_period) - 1), moments.keys[SEGMENT] == 0
    np.minimum.at(earliest, account[of_units], moments.keys[PERIOD, of_units])
    keys = moments.keys.copy()
    keys[PERIOD] = cohort_of_period[earliest][account]
    return replace(moments, keys=keys)


def without_days(moments: Moments) -> Moments:
    keys = moments.keys.copy()
    keys[DAY] = 0
    return replace(moments, keys=keys)


def count_accounts(moments: Moments, shape: tuple[int, int]) -> Floats:
    """Shaped (cohorts, arms)."""
    is_first = np.zeros(moments.keys.shape[1])
    is_first[np.unique(moments.keys[CONTEXT], return_index=True)[1]] = 1
    return moments.by_cell(is_first, shape)
