"""Upper confidence bounds: serve the arm that could plausibly be best."""

import numpy as np

from experiments.stats.aggregates.cells import Floats
from experiments.stats.parameters import Parameter

from .common.looks import Look
from .common.method import FLOOR, Method
from .thompson import THRESHOLD, choose

BISECTIONS = 30


def weigh(look: Look) -> Floats:
    """Play a period forward, each unit going to the highest bound as the errors shrink.

    That ends with every served arm at one common bound, which bisection finds. All bounds come
    from all the data at every look, so an arm that had no traffic is never left stale.
    """
    mean = np.where(look.active, look.steady_contest.belief.mean, -np.inf)
    gap = mean.max(-1, keepdims=True) - mean
    reach = look.plan.parameter("c") ** 2 * np.where(look.fit.variance > 0, look.fit.variance, 1)
    count, units = look.fit.count, np.maximum(look.period_units, 1)[..., None]

    def served(bound: Floats) -> Floats:
        return np.maximum(reach / (bound + gap) ** 2 - count, 0)

    high = np.sqrt(reach / np.maximum(count, 1e-3)).max(-1, keepdims=True)
    low = np.sqrt(reach / (count + units)).min(-1, keepdims=True)
    for _ in range(BISECTIONS):
        middle = np.sqrt(low * high)
        over = served(middle).sum(-1, keepdims=True) > units
        low, high = np.where(over, middle, low), np.where(over, high, middle)
    return served(low)


METHOD = Method(
    label="Upper confidence bound",
    summary="Serves the arms with the highest plausible mean, and stops as Thompson sampling does.",
    position=6,
    parameters={
        "c": Parameter(
            "Optimism (c)", 1, 0.01, 10, "How many standard errors are added to each arm's mean."
        ),
        "threshold": THRESHOLD,
        "floor": FLOOR,
    },
    weigh=weigh,
    choose=choose,
    textbook=True,
)
