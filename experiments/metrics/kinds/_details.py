"""What a kind needs where one number a unit is not enough."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from experiments.stats.aggregates.cells import Floats
from experiments.stats.aggregates.details import ListedUnits, Lists
from experiments.stats.aggregates.moments import Moments
from experiments.stats.aggregates.outcomes import Outcomes
from experiments.stats.aggregates.screening import Screen


class Details(ABC):
    """The database lists numbers for each unit, and these methods make sums and figures of them.

    `metric` is a metric or, in the first three, its `Measure`.
    """

    # SQL for the numbers that an observation `o` adds, and the FILTER for those that add any.
    listed: str
    among = "{only}"
    column: str  # heads `exported` in the export of outcomes

    def outcomes(self, metric: Any, outcomes: Floats, lists: Lists) -> Floats:
        """Each unit's outcome, given the one that the kind's aggregate found."""
        return outcomes

    @abstractmethod
    def groups(self, metric: Any, units: ListedUnits) -> Moments: ...

    @abstractmethod
    def exported(self, metric: Any, lists: Lists) -> Sequence[float | str]: ...

    @abstractmethod
    def summary(
        self, metric: Any, by_arm: Moments, screen: Screen, everyone: Moments, arms: int
    ) -> dict[str, Any]:
        """More fields for the metric's `MetricSummary`."""


class OwnFigure(Details):
    """For a kind whose figure is no mean of outcomes, and comes from its details instead."""

    @abstractmethod
    def screened(self, by_cell: Moments, screen: Screen) -> Moments: ...

    @abstractmethod
    def compared(self, metric: Any, units: Floats, by_cell: Moments) -> Outcomes:
        """`units` counts those in each cell."""

    @abstractmethod
    def levels(self, metric: Any, by_arm: Moments, screen: Screen, arms: int) -> list[float | None]:
        """Each arm's plain figure."""
