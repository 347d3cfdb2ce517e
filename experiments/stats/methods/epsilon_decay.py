"""Epsilon-greedy whose exploration falls as units arrive."""

import numpy as np

from experiments.stats.aggregates.cells import Floats
from experiments.stats.parameters import Parameter

from .common.looks import Look
from .common.method import FLOOR, Choice, Method
from .epsilon_greedy import explore


def _epsilon(look: Look) -> Floats:
    plan = look.plan
    scale = plan.parameter("scale") or np.maximum(abs(look.fit.level), plan.practical_difference)
    budget = look.active.sum(-1) * plan.parameter("c") * (scale / plan.practical_difference) ** 2
    return np.minimum(1, budget / np.maximum(look.fit.count.sum(-1), 1))


def weigh(look: Look) -> Floats:
    return explore(look, _epsilon(look))


def choose(look: Look) -> Choice:
    return Choice(look.contest.leader, look.plan.parameter("final_epsilon") / _epsilon(look))


METHOD = Method(
    label="Decaying epsilon",
    summary="Starts even and explores less as units arrive, until hardly any traffic explores.",
    position=5,
    parameters={
        "c": Parameter("Exploration (c)", 5, 0.01, 1000, "Larger values explore for longer."),
        "scale": Parameter(
            "Metric scale",
            None,
            1e-12,
            1e15,
            "The metric's usual size. Leave it empty to use the observed mean.",
        ),
        "final_epsilon": Parameter(
            "Epsilon to stop at", 0.01, 1e-4, 0.5, "Stop when epsilon falls under this."
        ),
        "floor": FLOOR,
    },
    weigh=weigh,
    choose=choose,
    textbook=True,
)
