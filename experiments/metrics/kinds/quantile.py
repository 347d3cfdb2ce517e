from collections.abc import Iterator
from typing import Any

import numpy as np

from experiments.stats.aggregates import histograms
from experiments.stats.aggregates.cells import Floats
from experiments.stats.aggregates.details import ListedUnits, Lists
from experiments.stats.aggregates.moments import Moments, Y
from experiments.stats.aggregates.outcomes import Outcomes
from experiments.stats.aggregates.quantiles import quantile_outcomes
from experiments.stats.aggregates.screening import Screen

from ._details import OwnFigure
from ._kind import Kind, check_event

LOWEST, HIGHEST = 0.01, 0.999


def check_quantile(metric: Any) -> Iterator[tuple[str, str]]:
    yield from check_event(metric)
    if metric.quantile is None or not LOWEST <= metric.quantile <= HIGHEST:
        yield "quantile", f"Give the quantile, from {LOWEST} to {HIGHEST}: 0.95, or 95%, for p95."


def quantile_name(share: float) -> str:
    return "Median" if share == 0.5 else f"p{100 * share:g}"


class Values(OwnFigure):
    """A unit's outcome is its number of values, which is what the cap and the screening read."""

    listed = "o.value"
    column = "values"

    def groups(self, metric: Any, units: ListedUnits) -> Moments:
        return histograms.histograms(units)

    def exported(self, metric: Any, lists: Lists) -> list[str]:
        own = np.split(lists.numbers, np.cumsum(lists.lengths)[:-1])
        return [" ".join(f"{value:.15g}" for value in np.sort(values)) for values in own]

    def screened(self, by_cell: Moments, screen: Screen) -> Moments:
        kept = histograms.without_bots(by_cell, screen.presumed[Y])
        return histograms.lightened(kept, screen.caps[Y])

    def compared(self, metric: Any, units: Floats, by_cell: Moments) -> Outcomes:
        return quantile_outcomes(units, by_cell, metric.quantile)

    def levels(self, metric: Any, by_arm: Moments, screen: Screen, arms: int) -> list[float | None]:
        kept = histograms.without_bots(by_arm, screen.rulings[Y])
        return histograms.plain_quantiles(kept, arms, metric.quantile)

    def summary(
        self, metric: Any, by_arm: Moments, screen: Screen, everyone: Moments, arms: int
    ) -> dict[str, Any]:
        return {"quantile": metric.quantile}


KIND = Kind(
    position=5,
    label="A percentile of its values, such as p95 latency",
    describe=lambda metric: f"{quantile_name(metric.quantile)} of",
    fields=(*Kind.fields, "quantile"),
    check=check_quantile,
    aggregate="COUNT(o.value) {only}",
    details=Values(),
    is_simple=False,
    has_total=False,
    has_history=False,
    needs_value=True,
    surely_real=histograms.LIGHT_UNIT,
)
