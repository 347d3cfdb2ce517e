"""The chart of each day's lift, with its range, for static/manyarm/charts.js."""

from typing import Any

from django.utils import dateformat

from experiments.metrics.kinds import is_rate
from experiments.results.display import arm_colour
from experiments.stats.results import DayLifts, Results

# More ranges than this would hide one another.
MOST_ARMS = 3
# A starved arm's range is vast. One this many times the narrowest may run off the chart.
VAGUE = 3
Lift = tuple[float, float, float]


def lift_chart(results: Results) -> dict[str, Any] | None:
    """The spec, and how many arms it leaves out. None until an arm has two days to show."""
    days = results.by_day
    measured = [
        index
        for index in range(len(results.arms))
        if sum(day.lifts[index] is not None for day in days) >= 2
    ]
    if not measured:
        return None
    changing = {change.arm for change in results.changes}
    measured.sort(key=lambda i: (results.arms[i].key not in changing, -results.arms[i].chance_best))
    shown = sorted(measured[:MOST_ARMS])
    relative = all(results.arms[index].relative_lift is not None for index in shown) and all(
        day.control_mean for day in days if any(day.lifts[index] for index in shown)
    )
    lifts = {index: [_lift(day, index, relative) for day in days] for index in shown}
    series = []
    for index, points in lifts.items():
        arm = results.arms[index]
        data, low, high = zip(*(point or (None, None, None) for point in points), strict=True)
        series.append(
            {
                "label": arm.name,
                "colour": arm_colour(index),
                "data": data,
                "low": low,
                "high": high,
                "level": arm.relative_lift if relative else arm.lift,
            }
        )
    in_points = not relative and is_rate(results.metric)
    spec = {
        "x": [day.day for day in days],
        "titles": [_title(day) for day in days],
        "ticks": {day.day: dateformat.format(day.date, "D j M") for day in days if day.date},
        "xTitle": "" if days[0].date else "Day",
        "yTitle": "Lift in points" if in_points else "Lift over the control",
        "percent": relative or in_points,
        "signed": True,
        "series": series,
    }
    drawn = [point for points in lifts.values() for point in points if point]
    levels = [one["level"] or 0 for one in series]
    return {
        "spec": spec | _limits(drawn, levels),
        "by": "week" if days[0].days > 1 else "day",
        "left_out": len(results.arms) - 1 - len(shown),
    }


def _lift(day: DayLifts, index: int, relative: bool) -> Lift | None:
    lift, scale = day.lifts[index], (day.control_mean or 1) if relative else 1
    if lift is None:
        return None
    middle, low, high = (float(f"{value / scale:.4g}") for value in lift)
    return middle, low, high


def _limits(lifts: list[Lift], levels: list[Any]) -> dict[str, float]:
    narrowest = min(high - low for _, low, high in lifts)
    seen = [0.0, *levels, *(middle for middle, _, _ in lifts)]
    seen += [end for _, *ends in lifts if ends[1] - ends[0] <= VAGUE * narrowest for end in ends]
    margin = (max(seen) - min(seen)) * 0.06 or 1
    return {"min": min(seen) - margin, "max": max(seen) + margin}


def _title(day: DayLifts) -> str:
    title = f"Day {day.day}" if day.days == 1 else f"Days {day.day} to {day.day + day.days - 1}"
    if day.date is None:
        return title
    return f"{title}, {'from ' * (day.days > 1)}{dateformat.format(day.date, 'l j M')}"
