"""The charts over time: weights, chance of being best and the metric."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from django.db.models import QuerySet

from experiments.metrics.kinds import is_rate
from experiments.models import Arm, Experiment
from experiments.results.display import arm_colour
from experiments.results.showing.breakdowns import level_name
from experiments.results.showing.time_axis import time_axis

MOST_POINTS = 90
MOST_COMBINATIONS = 8
OTHERS_COLOUR = "#b9c0cc"
Point = tuple[datetime, Sequence[float | None]]


def trends(experiment: Experiment, arms: Sequence[Arm], until: datetime) -> dict[str, Any]:
    """Each chart's spec, or nothing while there is too little to draw a line through."""
    snapshots = experiment.snapshots.filter(taken_at__lte=until)
    updates = _thinned(snapshots, "taken_at", "chance_best", "means")
    if len(updates) < 2:
        return {}
    weights = _thinned(experiment.periods.filter(started_at__lte=until), "started_at", "weights")
    weights = _as_served(experiment, weights, until)
    shares = {"percent": True, "min": 0, "max": 1}
    if only_leaders := experiment.factors and len(arms) > MOST_COMBINATIONS:
        _, chances, _ = updates[-1]
        leaders = sorted(range(1, len(chances)), key=lambda index: -chances[index])
        arms = [arms[index] for index in (0, *sorted(leaders[: MOST_COMBINATIONS - 2]))]
    traffic = _spec(experiment, arms, weights, before_added=0)
    if only_leaders:
        traffic = _with_the_rest(traffic, "All other combinations")
    elif experiment.is_always_on and len(arms) < len(weights[-1][1]):
        traffic = _with_the_rest(traffic, "Earlier arms")
    return {
        "weights": traffic
        | shares
        | {"type": "area", "stepped": True, "yTitle": "Share of new units"},
        "chance": _spec(experiment, arms, [(at, chances) for at, chances, _ in updates])
        | shares
        | {"yTitle": "Chance"},
        "means": _spec(experiment, arms, [(at, means) for at, _, means in updates])
        | {
            "percent": is_rate(experiment.metric),
            "yTitle": f"{level_name(experiment.metric, 'Average')} so far",
        },
    }


def _with_the_rest(traffic: dict[str, Any], label: str) -> dict[str, Any]:
    shares = zip(*(series["data"] for series in traffic["series"]), strict=True)
    data = [round(max(1 - sum(shown), 0), 4) for shown in shares]
    rest = {"label": label, "colour": OTHERS_COLOUR, "data": data}
    return traffic | {"series": [*traffic["series"], rest]}


def _as_served(experiment: Experiment, weights: list[Point], until: datetime) -> list[Point]:
    """In a pause, and since enrolment closed, new units get the control whatever the weights."""
    gaps = [*experiment.pauses.values_list("started_at", "ended_at"), (experiment.closed_at, None)]
    edges = {edge for gap in gaps for edge in gap if edge and edge < until}

    endless = experiment.is_always_on

    def served(moment: datetime) -> Sequence[float | None]:
        shares = next((one for at, one in reversed(weights) if at <= moment), weights[0][1])
        if any(began and began <= moment and not (end and end <= moment) for began, end in gaps):
            # The control is the first arm that had a weight, which is the first unless retired.
            control = next(index for index, share in enumerate(shares) if share or not endless)
            return [float(index == control) for index in range(len(shares))]
        return shares

    return [(at, served(at)) for at in sorted({until, *edges, *(at for at, _ in weights)})]


def _thinned(rows: QuerySet[Any], time: str, *fields: str) -> list[Any]:
    """The first row, and the last in each equal stretch of time. Updates run to thousands."""
    dated = list(rows.values_list("pk", time))
    if len(dated) > MOST_POINTS:
        (first, start), (_, end) = dated[0], dated[-1]
        stretch = (end - start).total_seconds() / (MOST_POINTS - 1) or 1
        last_in = {(at - start).total_seconds() // stretch: pk for pk, at in dated}
        rows = rows.filter(pk__in=[first, *last_in.values()])
    return list(rows.values_list(time, *fields))


def _spec(
    experiment: Experiment,
    arms: Sequence[Arm],
    points: Sequence[Point],
    before_added: float | None = None,
) -> dict[str, Any]:
    assert experiment.started_at is not None
    return time_axis([at for at, _ in points], experiment.started_at) | {
        "series": [
            {
                "label": str(arm),
                "colour": arm_colour(place if experiment.is_always_on else arm.index),
                "data": [
                    _short(values[arm.index]) if arm.index < len(values) else before_added
                    for _, values in points
                ],
            }
            for place, arm in enumerate(arms)
        ],
    }


def _short(value: float | None) -> float | None:
    return value and float(f"{value:.5g}" if abs(value) < 1 else f"{value:.3f}")
