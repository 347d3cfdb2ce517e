"""The classic A/B test: a set split and one decision, at a planned sample size."""

import numpy as np

from experiments.stats.aggregates.arrays import best, divide, pick
from experiments.stats.aggregates.cells import Flags, Floats, Indices
from experiments.stats.estimation.sample_sizes import critical_z, units_per_variance
from experiments.stats.parameters import Parameter

from .common.looks import Look
from .common.method import Choice, Method
from .common.weights import initial_weights

POWER = Parameter(
    "Power",
    0.8,
    0.5,
    0.999,
    "Sets the sample size: the chance that a lift of the practical difference is significant.",
)


def sample_progress(look: Look) -> Floats:
    """The smallest arm's share of its sample size, which the data give if the plan has none."""
    plan = look.plan
    needed = plan.required_units or np.ceil(
        look.fit.pooled_variance
        * units_per_variance(
            plan.practical_difference, look.fit.arms, plan.alpha, plan.parameter("power")
        )
    )
    return divide(look.fewest_units, needed)


def _accepted(look: Look) -> Flags:
    gain, precision = look.fit.against(look.fit.control)
    significant = gain * np.sqrt(precision) >= critical_z(look.plan.alpha, look.fit.arms)
    return look.active & significant & (gain > look.plan.practical_difference)


def weigh(look: Look) -> Floats:
    return look.active * initial_weights(look.plan, look.fit.arms)


def choose(look: Look) -> Choice:
    # With no arm accepted, `best` gives index 0: the control.
    return Choice(best(look.fit.difference, _accepted(look)), sample_progress(look))


def proves(look: Look, arm: Indices) -> Flags:
    return pick(_accepted(look), arm)


METHOD = Method(
    label="Fixed split",
    summary="A classic A/B test: the split never moves, and it decides once, at a planned size.",
    position=7,
    parameters={"power": POWER},
    weigh=weigh,
    choose=choose,
    proves=proves,
    adaptive=False,
    falls_back_to_control=True,
)
