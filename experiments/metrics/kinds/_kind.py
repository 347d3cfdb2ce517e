"""What a kind of metric says about itself."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from experiments.stats.aggregates.moments import Moments
from experiments.stats.aggregates.outcomes import Outcomes, mean_outcomes


def check_event(metric: Any) -> Iterator[tuple[str, str]]:
    if not metric.event:
        yield "event", "Name the event that this metric counts."


@dataclass(frozen=True, kw_only=True)
class Kind:
    position: int
    label: str  # in the menu of measures
    before_event: str = ""  # in the list of metrics: "Share with" purchase
    after_event: str = ""  # names a metric made on an experiment's form: Purchase "rate"
    file_note: str = ""  # how `analyze` reads a unit's rows; without it, `analyze` lacks this kind

    fields: tuple[str, ...] = ("event", "filters", "window_hours", "delay_hours")
    parts: tuple[str, ...] = ()  # those of its fields that name other metrics
    check: Callable[[Any], Iterator[tuple[str, str]]] = check_event  # yields (field, problem)

    # A unit's outcome: in SQL over its observations `o`, where {only} filters them. A kind with
    # parts takes theirs instead.
    aggregate: str = ""
    outcomes_from_sums: Callable[[Moments, tuple[int, int]], Outcomes] = mean_outcomes

    is_rate: bool = False  # outcomes are 0 or 1, and people read and type its level in percent
    is_ratio: bool = False  # a unit has a denominator in place of a history, and there is no total
    is_capped: bool = True
    needs_value: bool = False
