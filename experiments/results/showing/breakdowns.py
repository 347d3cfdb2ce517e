"""What is said of a metric beside its lifts: a funnel's steps, and the refunds still to come."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from experiments.metrics.kinds.quantile import quantile_name
from experiments.models import Metric
from experiments.results import display
from experiments.stats.results import MetricSummary, Observed
from experiments.wording import amount_of_time, plural, quoted


def level_name(metric: Metric | MetricSummary | None, otherwise: str) -> str:
    """What heads the column of arms' levels."""
    return quantile_name(metric.quantile) if metric and metric.quantile else otherwise


def step_cells(arm: Observed, index: int, metric: MetricSummary | None) -> list[tuple[int, str]]:
    """For each step, the arm's units that took it, and their share of those at the step before."""
    counts = [arm.units, *(step.units[index] for step in metric.steps)] if metric else []
    return [(after, _drop_off(before, after)) for before, after in pairwise(counts)]


def funnel_lines(metric: MetricSummary | None, arms: Mapping[int, Observed]) -> list[str]:
    """The steps in words, for the arms with these indices."""
    if not (metric and metric.steps):
        return []
    lines = []
    for index, arm in arms.items():
        cells = zip(metric.steps, step_cells(arm, index, metric), strict=True)
        steps = (
            f"{step.event} {units:,}" + f" ({drop})" * bool(drop) for step, (units, drop) in cells
        )
        lines.append(f"{arm.name}: {', then '.join(steps)}.")
    return lines


def _drop_off(before: int, after: int) -> str:
    if not before:
        return ""
    share = round(after / before, 3 if min(after, before - after) < before / 10 else 2)
    digits = 1 if round(share, 2) != share else 0
    arrived, lost = (display.percent(part, digits) for part in (share, 1 - share))
    return f"{arrived} got here, {lost} dropped off"


def still_to_come(metric: MetricSummary | None, arms: Sequence[Observed]) -> str:
    if not (metric and (less := metric.subtracted)):
        return ""
    so_far, units = f"{sum(less.so_far):,.2f}".removesuffix(".00"), sum(arm.units for arm in arms)
    if not less.open_units:
        return f"Net of {quoted(less.event)}, which took off {so_far}. No more is to come."
    share = display.percent(min(less.open_units / max(units, 1), 1), 0)
    forecast = "Too few have finished to tell how much more is to come."
    if less.to_come is not None:
        amount = display.number(sum(less.to_come))
        forecast = f"Going by those that have finished, about {amount} more is to come."
    return (
        f"Net of {quoted(less.event)}, which has taken off {so_far} so far. "
        f"{plural(less.open_units, 'unit')} ({share}) {'is' if less.open_units == 1 else 'are'} "
        f"still within their {amount_of_time(less.window_hours / 24, 'day')} for it, and "
        f"count in the lift only after that. {forecast}"
    )
