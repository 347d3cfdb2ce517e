"""Thompson sampling: serve each arm as often as it is likely to be best."""

import numpy as np

from experiments.stats.aggregates.arrays import divide
from experiments.stats.aggregates.cells import Floats
from experiments.stats.parameters import Parameter

from .common.looks import Look
from .common.method import FLOOR, Choice, Method

THRESHOLD = Parameter(
    "Chance to stop at", 0.95, 0.6, 0.9999, "Stop when an arm's chance of being best passes this."
)


def weigh(look: Look) -> Floats:
    return look.steady_contest.chance_best


def choose(look: Look) -> Choice:
    """Stop when an arm is very likely best, both so far and for good."""
    chance = look.contest.chance_best
    sureness = np.minimum(chance.max(-1), look.steady_contest.chance_best.max(-1))
    start = 1 / look.active.sum(-1)
    progress = divide(sureness - start, look.plan.parameter("threshold") - start)
    return Choice(chance.argmax(-1), progress)


METHOD = Method(
    label="Thompson sampling",
    summary="Serves arms by their chance of being best, and stops when one is very likely best.",
    position=3,
    parameters={"threshold": THRESHOLD, "floor": FLOOR},
    weigh=weigh,
    choose=choose,
    textbook=True,
)
