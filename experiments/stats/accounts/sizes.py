"""What accounts will be worth, before any has come."""

import numpy as np

USUAL_LIKENESS = 0.1
# Sizes fall as a power of their rank. With no more known, the second is half the first (Zipf).
USUAL_POWER = 1.0
POWERS = np.linspace(0, 6, 121)
RANKS_LISTED = 2_000


def effective_users(users: float, accounts: float, largest: float | None, likeness: float) -> float:
    """The independent users who would tell as much. `largest` is one account's share of users."""
    concentration = max(_concentration(max(min(accounts, users), 1), largest), 1 / users)
    return users / (1 - likeness + likeness * users * concentration)


def _concentration(accounts: float, largest: float | None) -> float:
    """The chance that two users drawn at random are colleagues."""
    edges = np.unique(np.rint(np.geomspace(1, accounts + 1, RANKS_LISTED)))
    sizes, alike = edges[:-1] ** -POWERS[:, None], np.diff(edges)
    shares = sizes / (sizes @ alike)[:, None]
    power = USUAL_POWER if largest is None else np.interp(largest, shares[:, 0], POWERS)
    return float(np.interp(power, POWERS, shares**2 @ alike))
