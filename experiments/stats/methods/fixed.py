"""The classic A/B test: a set split and one decision, at a planned sample size."""

import numpy as np

from experiments.stats.aggregates.arrays import best, divide, pick
from experiments.stats.aggregates.cells import Flags, Floats, Indices
from experiments.stats.aggregates.times import INSTANT, WEEK
from experiments.stats.estimation.estimates import Estimate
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
    """The smallest arm's share of its sample size."""
    return divide(look.fewest_units, _sample_size(look))


def _sample_size(look: Look) -> Floats:
    """The data give it if the plan has none."""
    plan = look.plan
    if plan.required_units:
        return np.asarray(plan.required_units, dtype=float)
    power = plan.parameter("power")
    each = units_per_variance(plan.practical_difference, look.fit.arms, plan.alpha, power)
    return np.ceil(look.fit.pooled_variance * each)


def _significant(look: Look, fit: Estimate) -> Flags:
    gain, precision = fit.against(fit.control)
    return gain * np.sqrt(precision) >= critical_z(look.plan.alpha, fit.arms)


def weigh(look: Look) -> Floats:
    return look.active * initial_weights(look.plan, look.fit.arms)


def choose(look: Look) -> Choice:
    fit = look.lasting.likeliest
    large = fit.difference > look.plan.practical_difference
    # With no arm accepted, `best` gives index 0: the control.
    arm = best(fit.difference, look.active & large & _significant(look, fit))
    return Choice(arm, sample_progress(look))


def proves(look: Look, arm: Indices) -> Flags:
    return pick(_significant(look, look.lasting.cautious), arm)


def until_whole_weeks(look: Look) -> Floats:
    """A test that needed more than a week for its sample goes on to the end of a week."""
    if look.changes.times.is_pooled or not look.cells.count.size:
        return np.zeros(look.days.shape)
    weeks = np.ceil(_days_to_sample(look) / WEEK - INSTANT)
    wait = np.minimum(weeks * WEEK - look.closed_days, look.plan.max_days - look.days)
    return np.where((weeks > 1) & (wait > INSTANT) & (sample_progress(look) >= 1), wait, 0.0)


def _days_to_sample(look: Look) -> Floats:
    """The test's age when its smallest arm reached the sample size. Read it only if it has."""
    count, times = look.cells.count, look.changes.times
    after = np.where(look.active[..., None, :], count.cumsum(-2), np.inf).min(-1)
    gained = np.diff(after, prepend=0)
    missing = _sample_size(look)[..., None] - (after - gained)
    began = times.age[..., : count.shape[-2], 0]
    closed = np.minimum(times.length[..., : count.shape[-2]], look.closed_days[..., None] - began)
    reached = began + closed * divide(missing, gained)
    return pick(reached, (missing <= gained).argmax(-1))


METHOD = Method(
    label="Fixed split",
    summary="A classic A/B test: the split never moves, and it decides once, at a planned size.",
    position=7,
    parameters={"power": POWER},
    weigh=weigh,
    choose=choose,
    textbook=True,
    proves=proves,
    days_to_wait=until_whole_weeks,
    adaptive=False,
    falls_back_to_control=True,
)
