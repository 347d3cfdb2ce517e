"""A `Results` laid out for templates/results/body.html: rows, and lift bars on one axis."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from experiments.metrics.kinds import is_rate
from experiments.results import display
from experiments.results.headlines import Headline
from experiments.results.personalising.card import personalisation_card
from experiments.stats.results import (
    ArmComparison,
    FactorResult,
    GuardrailResult,
    MetricResult,
    MetricSummary,
    Results,
)
from experiments.stats.summary.findings import arms_standing_out

from .breakdowns import step_cells
from .factors import curve_chart, options_as_arms
from .lift_chart import lift_chart
from .plain_figures import plain_lift, plain_total

# Past this many arms, the best come first and the lesser tables show only the leaders.
MANY_ARMS = 8
LEADERS = 4


@dataclass(frozen=True)
class Axis:
    """Runs from `low` to `high`, always through zero, in relative lift or the metric's units."""

    low: float
    high: float
    relative: bool
    metric: MetricSummary | None

    @classmethod
    def fitting(cls, arms: Iterable[ArmComparison], metric: MetricSummary | None) -> "Axis":
        measured = [arm for arm in arms if arm.lift_interval]
        relative = all(arm.relative_lift_interval for arm in measured)
        ends = [0.0, *(end for arm in measured for end in _figures(arm, relative))]
        margin = (max(ends) - min(ends)) * 0.08 or 1
        return cls(min(ends) - margin, max(ends) + margin, relative, metric)

    def place(self, value: float) -> float:
        return round(100 * (value - self.low) / (self.high - self.low), 1)

    @property
    def zero(self) -> float:
        return self.place(0)

    @property
    def ends(self) -> list[str]:
        if self.relative:
            decimals = int(self.high - self.low < 0.2)
            return [display.percent(end, decimals, signed=True) for end in (self.low, self.high)]
        return [display.metric_change(end, self.metric) for end in (self.low, self.high)]

    def bar(self, arm: ArmComparison) -> str:
        """Where the bar lies, as CSS variables."""
        if arm.lift_interval is None:
            return ""
        low, point, high = map(self.place, _figures(arm, self.relative))
        return f"--low:{low}%;--point:{point}%;--high:{high}%"


def lay_out(results: Results, headline: Headline, all_arms: bool = False) -> dict[str, Any]:
    order = list(range(len(results.arms)))
    if len(order) > MANY_ARMS:
        order[1:] = sorted(order[1:], key=lambda index: _standing(results, index))
    shown = order if all_arms or len(order) <= MANY_ARMS else order[: LEADERS + 1]
    listed = order[: MANY_ARMS + 1] if results.factors and not all_arms else order
    axis = Axis.fitting((results.arms[index] for index in listed), results.metric)
    followed = results.follow_up.metrics if results.follow_up else ()
    return {
        "results": results,
        "headline": headline,
        "units": sum(arm.units for arm in results.arms),
        "leader": max(results.arms, key=lambda arm: arm.chance_best),
        "one_left": sum(not arm.retired for arm in results.arms) == 1,
        "compared": any(arm.lift_interval for arm in results.arms),
        "saved": _amount(results.saved, results.metric),
        "cost": _amount(results.cost, results.metric),
        "axis": axis,
        "rows": _rows(results.arms, listed, axis),
        "factors": [_factor(factor, results.metric) for factor in results.factors],
        "personalisation": personalisation_card(results),
        "lift_chart": lift_chart(results),
        "guardrails": [_guardrail(one, order, shown) for one in results.guardrails],
        "secondary": _among_many(results.secondary, shown),
        "followed": _among_many(followed, order),
        "segments": _segments(results, shown),
        "arms_left_out": len(order) - len(shown),
    }


def _standing(results: Results, index: int) -> tuple[float, float]:
    arm = results.arms[index]
    sign = -1 if results.metric and not results.metric.higher_is_better else 1
    return -arm.chance_best, -sign * (arm.lift or 0)


def _figures(arm: ArmComparison, relative: bool) -> tuple[float, float, float]:
    point = arm.relative_lift if relative else arm.lift
    interval = arm.relative_lift_interval if relative else arm.lift_interval
    assert point is not None
    assert interval is not None
    return interval[0], point, interval[1]


def _tone(arm: ArmComparison, metric: MetricSummary | None) -> str:
    low, high = arm.lift_interval or (0, 0)
    if low <= 0 <= high:
        return ""
    return "good" if (low > 0) == (metric is None or metric.higher_is_better) else "bad"


def _rows(arms: Sequence[ArmComparison], order: Iterable[int], axis: Axis) -> list[dict[str, Any]]:
    return [
        {
            "arm": arms[index],
            "control": index == 0,
            "colour": display.arm_colour(index),
            "bar": axis.bar(arms[index]),
            "tone": _tone(arms[index], axis.metric),
            "total": plain_total(arms[index], axis.metric),
            "steps": step_cells(arms[index], index, axis.metric),
            "plain_lift": plain_lift(
                arms[index], arms[0], axis.metric, relative=_is_relative(arms[index], axis)
            ),
        }
        for index in order
    ]


def _is_relative(arm: ArmComparison, axis: Axis) -> bool:
    """Whether its lift is shown as relative, so that the plain one beside it can match."""
    return axis.relative if arm.lift is None else arm.relative_lift is not None


def _table(result: MetricResult, shown: Sequence[int]) -> dict[str, Any]:
    axis = Axis.fitting((result.arms[index] for index in shown), result.metric)
    return {"result": result, "axis": axis, "rows": _rows(result.arms, shown, axis)}


def _among_many(results: Sequence[MetricResult], shown: Sequence[int]) -> list[dict[str, Any]]:
    """Tables in which a lift is coloured only if it stands out among them all."""
    tables = []
    for result, findings in zip(results, arms_standing_out(results), strict=True):
        table = _table(result, shown)
        for row in table["rows"]:
            if row["arm"].key not in findings:
                row["tone"] = ""
        tables.append(table | {"has_lifts": any(row["bar"] for row in table["rows"])})
    return tables


def _factor(factor: FactorResult, metric: MetricSummary | None) -> dict[str, Any]:
    options, order = options_as_arms(factor), list(range(len(factor.options)))
    if factor.is_curve:
        order.sort(key=lambda index: float(factor.options[index].option))
    axis = Axis.fitting(options, metric)
    return {
        "factor": factor,
        "axis": axis,
        "rows": _rows(options, order, axis),
        "curve": curve_chart(factor, metric) if factor.is_curve else None,
    }


def _guardrail(
    result: GuardrailResult, order: Sequence[int], shown: Sequence[int]
) -> dict[str, Any]:
    listed = [index for index in order if index in shown or result.arms[index].key in result.harmed]
    tolerance = display.metric_change(result.tolerance, result.metric, signed=False)
    # Lifts are shown in the tolerance's units, so that the two can be compared.
    arms = tuple(replace(a, relative_lift=None, relative_lift_interval=None) for a in result.arms)
    return _table(replace(result, arms=arms), listed) | {"tolerance": tolerance}


def _segments(results: Results, shown: Sequence[int]) -> list[dict[str, Any]]:
    tables = []
    for attribute, group in groupby(results.segments, lambda segment: segment.attribute):
        segments = list(group)
        axis = Axis.fitting((one.arms[i] for one in segments for i in shown), results.metric)
        values = [
            {"value": one.value, "harmed": one.harmed, "rows": _rows(one.arms, shown, axis)}
            for one in segments
        ]
        harmed = any(one.harmed for one in segments)
        tables.append({"attribute": attribute, "axis": axis, "values": values, "harmed": harmed})
    return tables


def _amount(value: float | None, metric: MetricSummary | None) -> dict[str, str] | None:
    """A total of the metric over many units."""
    if value is None:
        return None
    if is_rate(metric):
        count = round(value)
        unit = "conversion" if abs(count) == 1 else "conversions"
        return {"figure": display.number(count), "unit": unit}
    return {"figure": display.number(value), "unit": f"in {metric.name}" if metric else ""}
