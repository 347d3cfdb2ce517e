"""What a kind of metric says about itself."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from experiments.stats.aggregates.moments import Moments
from experiments.stats.aggregates.outcomes import Outcomes, mean_outcomes

from ._details import Details


def check_event(metric: Any) -> Iterator[tuple[str, str]]:
    if not metric.event:
        yield "event", "Name the event that this metric counts."


@dataclass(frozen=True, kw_only=True)
class Kind:
    position: int
    label: str  # in the menu of measures
    before_event: str = ""  # in the list of metrics: "Share with" purchase
    describe: Callable[[Any], str] | None = None  # in its place, where that depends on the metric
    after_event: str = ""  # names a metric made on an experiment's form: Purchase "rate"
    file_note: str = ""  # how `analyze` reads a unit's rows; without it, `analyze` lacks this kind

    fields: tuple[str, ...] = ("event", "filters", "window_hours", "delay_hours")
    parts: tuple[str, ...] = ()  # those of its fields that name other metrics
    check: Callable[[Any], Iterator[tuple[str, str]]] = check_event  # yields (field, problem)
    complete: Callable[[Any], None] | None = None  # fills in what follows from its other fields
    window_hours: float = 24  # where none is given
    net: "Kind | None" = None  # what it becomes when it subtracts a second event

    # A unit's outcome: in SQL over its observations `o`, where {only} filters them and {day} is
    # one's local day. A kind with parts takes theirs instead.
    aggregate: str = ""
    outcomes_from_sums: Callable[[Moments, tuple[int, int]], Outcomes] = mean_outcomes
    details: Details | None = None

    is_rate: bool = False  # outcomes are 0 or 1, and people read and type its level in percent
    is_ratio: bool = False  # a unit has a denominator in place of a history
    is_simple: bool = True  # it needs only an event, so a ratio or an experiment's form can use it
    has_total: bool = True  # its outcomes add up to an amount that can be gained or lost
    has_history: bool = True
    is_capped: bool = True
    surely_real: float = 0  # an outcome up to this is never capped or suspected
    needs_value: bool = False
