"""What the factors do, as pages, reports and exports show it."""

from typing import Any

from experiments.metrics.kinds import is_rate
from experiments.results import display
from experiments.stats.aggregates.parts import option_label
from experiments.stats.results import ArmResult, FactorResult, MetricSummary, Results
from experiments.wording import quoted

MOST_IN_A_LINE = 5
MOST_TICKS = 16


def options_as_arms(factor: FactorResult) -> tuple[ArmResult, ...]:
    """An option has an arm's figures, but for a plain average, and so can be shown as one."""
    rows = []
    for row in factor.options:
        figures = dict(vars(row))
        label = option_label(figures.pop("option"))
        rows.append(ArmResult(key=label, name=label, **figures))
    return tuple(rows)


def curve_chart(factor: FactorResult, metric: MetricSummary | None) -> dict[str, Any]:
    """A number's lift at each value, with its range, for static/manyarm/charts.js."""
    relative = all(row.relative_lift_interval for row in factor.options[1:])
    rows = sorted(factor.options, key=lambda row: float(row.option))
    lifts = [(row.relative_lift if relative else row.lift) or 0 for row in rows]
    ends = [
        (row.relative_lift_interval if relative else row.lift_interval) or (0, 0) for row in rows
    ]
    low, high = zip(*ends, strict=True)
    margin = (max(high) - min(low)) * 0.06
    in_points = not relative and is_rate(metric)
    control = option_label(factor.options[0].option)
    series = {"label": "Lift", "colour": display.arm_colour(1), "level": None}
    return {
        "x": [row.option for row in rows],
        "ticks": {row.option: option_label(row.option) for row in rows if len(rows) <= MOST_TICKS},
        "titles": [f"{factor.name} {option_label(row.option)}" for row in rows],
        "xTitle": factor.name,
        "yTitle": f"Lift over {control}{', in points' * in_points}",
        "percent": relative or in_points,
        "signed": True,
        "min": min(low) - margin,
        "max": max(high) + margin,
        "series": [series | {"data": lifts, "low": low, "high": high}],
    }


def factor_lines(results: Results) -> list[str]:
    """For a report: the best combination, a line for each factor, and one for each interaction."""
    best = results.best_combination
    if best is None:
        return []
    single = "single " if results.personalisation else ""
    return [
        f"Best {single}combination (chance {display.chance(best.chance_best)}): {best.text}.",
        *(_factor_line(factor, results.metric) for factor in results.factors),
        *(interaction.text for interaction in results.interactions),
    ]


def _factor_line(factor: FactorResult, metric: MetricSummary | None) -> str:
    control, *others = options_as_arms(factor)
    if factor.is_curve:
        return f"{factor.name}: {factor.text}"
    shown = sorted(others, key=lambda row: -row.chance_best)[:MOST_IN_A_LINE]
    lifts = ", ".join(
        f"{quoted(row.name)} {display.lift(row, metric)} ({display.lift_interval(row, metric)})"
        for row in shown
    )
    more = ", …" * (len(shown) < len(others))
    return f"{factor.name}: {factor.text} Against {quoted(control.name)}: {lifts}{more}."
