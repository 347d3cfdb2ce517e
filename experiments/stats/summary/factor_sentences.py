"""A sentence for each factor, and for each pair that interacts."""

from dataclasses import replace

import numpy as np

from experiments.stats.aggregates.parts import Option, option_label
from experiments.stats.results import FactorResult, Interaction, OptionResult
from experiments.wording import quoted

from .sentences import describe_chance

# The chance at which an option is called the best, and that a number's best range holds the best.
SETTLED = 0.9


def describe_factor(factor: FactorResult, practical_difference: float) -> FactorResult:
    """The factor with its sentence and, for a number, the range that holds its best value."""
    leader = max(factor.options, key=lambda row: row.chance_best)
    best_range = _best_range(factor, leader) if factor.is_curve else None
    ends = [abs(end) for row in factor.options for end in row.lift_interval or ()]
    if max(ends) < practical_difference:
        text = "On average, it makes no difference worth having."
    elif best_range:
        text = _curve(factor, leader, *best_range)
    elif leader.chance_best < SETTLED:
        text = f"Not settled: {_name(leader.option)} leads, with {describe_chance(leader)}."
    else:
        text = f"{_name(leader.option)} is best, with {describe_chance(leader)}"
        text += f"{_against_control(factor, leader)}."
    return replace(factor, text=text, best_range=best_range)


def describe_interaction(found: Interaction) -> str:
    first, second = (
        f"{_change(lift, found.relative_lifts is not None)} where {found.depends_on} is {_name(at)}"
        for lift, at in zip(found.relative_lifts or found.lifts, found.settings, strict=True)
    )
    return (
        f"The effect of {found.factor} depends on {found.depends_on}: {_name(found.option)} "
        f"against {_name(found.against)} is about {first}, but {second}."
    )


def _best_range(factor: FactorResult, leader: OptionResult) -> tuple[float, float]:
    rows = sorted(factor.options, key=lambda row: float(row.option))
    below = np.cumsum([row.chance_best for row in rows])
    ends = np.searchsorted(below, below[-1] * np.array([1 - SETTLED, 1 + SETTLED]) / 2)
    values = [float(row.option) for row in (leader, *(rows[end] for end in ends))]
    return min(values), max(values)


def _curve(factor: FactorResult, leader: OptionResult, low: float, high: float) -> str:
    text = f"The best value is most likely {_name(leader.option)}"
    text += f"{_against_control(factor, leader)}."
    if low < high:
        text += f" It could be anywhere from {_name(low)} to {_name(high)}."
    values = [float(row.option) for row in factor.options]
    if leader.lift is not None and leader.option in (min(values), max(values)):
        text += " A value beyond those tested may do better."
    return text


def _against_control(factor: FactorResult, row: OptionResult) -> str:
    if row.lift is None or row.lift_interval is None:
        return ", as in the control"
    relative = row.relative_lift is not None
    lift = row.lift if row.relative_lift is None else row.relative_lift
    low, high = (_change(end, relative) for end in row.relative_lift_interval or row.lift_interval)
    return (
        f": {_change(lift, relative)} ({low} to {high}) against {_name(factor.options[0].option)}"
    )


def _change(lift: float, relative: bool) -> str:
    return (f"{lift:+,.1%}" if relative else f"{lift:+,.3g}").replace("-", "−")


def _name(option: Option) -> str:
    return quoted(option_label(option)) if isinstance(option, str) else option_label(option)
