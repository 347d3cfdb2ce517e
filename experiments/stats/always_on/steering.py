"""The traffic that each arm earns, when what is learned goes stale."""

import numpy as np

from experiments.stats.aggregates.arrays import best, divide, only, pick
from experiments.stats.aggregates.cells import Flags, Floats
from experiments.stats.estimation.posteriors import Mixture, expected_excess

from .filters import SPEEDS, by_speed

# Tuned on the tuning worlds of benchmarks/always_on.py.
BREAK_EVEN = 6.0  # the worth over the price at which the rivals together match the leader
SHARPNESS = 2
ENOUGH = 2.5  # one update buys no more than would measure a rival's gap to this many errors


def earned_weights(
    belief: Mixture, active: Flags, daily: Floats, update_days: Floats, ahead: Floats
) -> Floats:
    """Each arm's traffic, as a share of the leader's.

    It is `earn`'s rule: a rival gets traffic while learning about it is worth more than it costs.
    But knowledge pays only until change has undone it, and for at most `ahead` days. `daily` is
    the information in a day's traffic.
    """
    leader = best(belief.mean, active)
    gap = np.maximum(pick(belief.mean, leader)[..., None] - belief.mean, 0)
    parts, leaders = belief.parts, np.broadcast_to(leader, belief.chances.shape)
    sd = parts.against(leaders)
    upside = sd * expected_excess(divide(pick(parts.mean, leaders)[..., None] - parts.mean, sd))
    lasts = np.minimum(sd**2 / (2 * by_speed(SPEEDS, sd.shape) ** 2), ahead[..., None])
    worth = daily[..., None] * np.maximum(lasts, update_days[..., None]) * upside
    gap = np.maximum(gap, 1e-9)
    rivals = np.maximum(active.sum(-1, keepdims=True) - 1, 1)
    odds = (worth * sd**2 / gap / BREAK_EVEN) ** SHARPNESS / rivals
    # Where updates are far apart, an even share would teach far more than the choice needs.
    enough = divide((ENOUGH / gap) ** 2, (daily * update_days)[..., None])
    wanted = np.minimum(belief.average(odds / (1 + odds)), enough)
    return np.where(only(leader, active.shape[-1]), 1, wanted)
