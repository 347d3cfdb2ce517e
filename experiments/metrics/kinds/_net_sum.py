"""A sum less a second event, such as refunds, which has a longer window of its own."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from experiments.stats.aggregates.arrays import divide
from experiments.stats.aggregates.details import ListedUnits, Lists, summed
from experiments.stats.aggregates.moments import (
    ARM,
    COUNT,
    WINDOW,
    Y_SIZE,
    Moments,
    Window,
    X,
    Y,
    size_of,
)
from experiments.stats.aggregates.screening import Screen
from experiments.stats.results import Subtracted

from ._details import Details
from ._kind import check_event

FIELDS = ("subtract_event", "subtract_window_hours")
WINDOW_HOURS = 14 * 24
# An amount is subtracted whatever its sign, since refunds are sent both ways, and only for the
# {share} of it that belongs to orders in the sum.
REFUND = "ABS(o.value) * {share}"
GROSS, LESS = "COALESCE(SUM(o.value) {only}, 0)", f"COALESCE(SUM({REFUND}) {{subtracted}}, 0)"
NET = f"{GROSS} - {LESS}"
# A full refund must leave zero, and not a rounding error that depends on the order of the rows.
AGGREGATE = f"CASE WHEN ABS({NET}) <= 1e-11 * {GROSS} THEN 0 ELSE {NET} END"
# What is still to come is forecast once this many units with closed windows had an amount.
UNITS_TO_FORECAST = 20


def complete_window(metric: Any) -> None:
    if not metric.subtract_event:
        metric.subtract_window_hours = None
    elif metric.subtract_window_hours is None:
        metric.subtract_window_hours = max(WINDOW_HOURS, metric.window_hours)


def check_subtraction(metric: Any) -> Iterator[tuple[str, str]]:
    yield from check_event(metric)
    if metric.subtract_event == metric.event:
        yield "subtract_event", "Subtract a different event from the one that is added up."
    if metric.subtract_window_hours < metric.window_hours:
        yield "subtract_window_hours", "This window must be at least as long as the sum's own."


class Subtractions(Details):
    listed = REFUND
    among = "{subtracted}"
    column = "subtracted"

    def groups(self, metric: Any, units: ListedUnits) -> Moments:
        """Y is the sum before the subtraction, and X what was subtracted."""
        keys, less = units.keys_by_arm(), units.lists.totals
        keys[Y_SIZE] = size_of(units.outcomes)
        groups = {COUNT: 1.0 * ((units.outcomes != 0) | (less != 0)), X: less}
        return summed(keys, groups | {Y: units.outcomes + less})

    def exported(self, metric: Any, lists: Lists) -> list[float]:
        return lists.totals.tolist()

    def summary(
        self, metric: Any, by_arm: Moments, screen: Screen, everyone: Moments, arms: int
    ) -> dict[str, Any]:
        found = Subtracted(
            event=metric.subtract_event,
            window_hours=metric.subtract_window_hours,
            so_far=tuple(_totals(screen.without_faulty(by_arm, as_ruled=True), X, arms).tolist()),
            open_units=int(everyone.sums[COUNT, ~_is_over(everyone)].sum()),
            to_come=_to_come(screen.without_faulty(by_arm), arms),
        )
        return {"subtracted": found}


def _to_come(groups: Moments, arms: int) -> tuple[float, ...] | None:
    """If each arm's open units lose the same share of their sums as its closed ones did."""
    closed, still_open = groups.where(_is_over(groups)), groups.where(~_is_over(groups))
    units = _totals(closed, COUNT, arms)
    if units.sum() < UNITS_TO_FORECAST:
        return None
    gross, less = _totals(closed, Y, arms), _totals(closed, X, arms)
    own, overall = divide(less, gross), divide(less.sum(), gross.sum())
    share = np.where(units >= UNITS_TO_FORECAST, own, overall)
    expected = share * _totals(still_open, Y, arms) - _totals(still_open, X, arms)
    return tuple(np.maximum(expected, 0).tolist())


def _is_over(groups: Moments) -> np.ndarray:
    return np.isin(groups.keys[WINDOW], [Window.CLOSED, Window.CUT_SHORT])


def _totals(groups: Moments, row: int, arms: int) -> np.ndarray:
    return np.bincount(groups.keys[ARM], groups.sums[row], arms).astype(float)
