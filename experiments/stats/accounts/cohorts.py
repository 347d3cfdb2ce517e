"""When the weights of an experiment on accounts may move."""

import numpy as np

from experiments.stats.aggregates.cells import Flags, Floats

# Accounts are compared only with those drawn under the same weights, and a lone one with none.
ACCOUNTS_AN_ARM = 10
SHARE_OF_ACCOUNTS = 0.2


def accounts_due(all_accounts: Floats | float, arms: Floats | int) -> Floats:
    """Those that the present weights must have drawn. Cohorts grow, so they stay few."""
    return np.maximum(ACCOUNTS_AN_ARM * arms, SHARE_OF_ACCOUNTS * all_accounts)


def may_move(present: Floats | float, all_accounts: Floats | float, arms: Floats | int) -> Flags:
    """`present` counts the accounts that were drawn under the present weights."""
    return np.asarray(present >= accounts_due(all_accounts, arms))
