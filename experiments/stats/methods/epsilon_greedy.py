"""Explore with a constant share of traffic, and give the rest to the leader."""

import numpy as np

from experiments.stats.aggregates.arrays import normalise, only
from experiments.stats.aggregates.cells import Floats
from experiments.stats.parameters import Parameter

from .common.looks import Look
from .common.method import FLOOR, Choice, Method
from .fixed import POWER, sample_progress


def explore(look: Look, epsilon: Floats | float) -> Floats:
    share = np.asarray(epsilon)[..., None]
    leader = only(look.steady_contest.leader, look.fit.arms)
    return share * normalise(look.active) + (1 - share) * leader


def weigh(look: Look) -> Floats:
    return explore(look, look.plan.parameter("epsilon"))


def choose(look: Look) -> Choice:
    return Choice(look.contest.leader, sample_progress(look))


METHOD = Method(
    label="Epsilon-greedy",
    summary="Spreads a set share evenly and gives the leader the rest, until each arm has enough.",
    position=4,
    parameters={
        "epsilon": Parameter(
            "Epsilon", 0.1, 0.001, 1, "The share of traffic that is spread evenly over all arms."
        ),
        "power": POWER,
        "floor": FLOOR,
    },
    weigh=weigh,
    choose=choose,
    textbook=True,
)
