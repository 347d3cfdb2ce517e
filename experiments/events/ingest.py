"""Checking the observations that applications send."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from experiments.database import writer
from experiments.limits import MAX_EVENT_LENGTH, MAX_VALUE
from experiments.serving import cache
from experiments.serving.inputs import (
    Rejection,
    check_time,
    clean_details,
    clean_id,
    read_each,
    refuse_placeholder,
)

from .store import Correction, Outcome, Row, store_observations
from .times import SenderClock, read_time

NOT_ITS_OWN = (
    "A client key may replace only what a client key sent for the same unit. Use a server key."
)
TRUE_CLOCK = SenderClock()


class ObservationItem(Struct):
    unit: str | int
    event: str
    id: Annotated[
        str | int | None, Meta(description="Unique within the event; makes a retry safe.")
    ] = None
    value: float | None = None
    timestamp: Annotated[str | float | None, Meta(description="ISO 8601; now if left out.")] = None
    properties: dict[str, Any] | None = None
    experiment: Annotated[str | None, Meta(description="It counts in this one alone.")] = None
    replace: Annotated[
        bool, Meta(description="This is the corrected form of the one with its event and id.")
    ] = False

    @property
    def keeps_time(self) -> bool:
        """Whether, as a correction, it leaves the stored time as it is."""
        return self.timestamp is None


class Receipt(Struct):
    accepted: int
    duplicates: int
    rejected: list[Rejection]


def read_item(item: Any) -> ObservationItem:
    return msgspec.convert(item, ObservationItem)


def record_observations(
    items: Sequence[Any],
    now_us: int,
    clock: SenderClock = TRUE_CLOCK,
    read: Callable[[Any], ObservationItem | None] = read_item,
    *,
    public: bool = False,
) -> Receipt:
    """Store the good items, and reject each bad one alone. `read` may pass over an item.

    They are `public` if they came with a client key.
    """

    def read_row(index: int) -> Row | None:
        if (item := read(items[index])) is None:
            return None
        row = to_row(item, now_us)
        refuse_placeholder(row.unit, "unit")
        row.public = public or None
        if item.timestamp is not None:
            row.occurred_us, row.precision_us = _dated(item.timestamp, clock, now_us)
        if item.experiment is not None:
            row.experiment_id = _experiment_id(item.experiment)
        if item.replace:
            if item.id is None:
                raise ValueError("replace needs the id of the observation to correct.")
            row.correction = Correction(index, item.keeps_time)
        return row

    rows, rejected = read_each(range(len(items)), read_row)
    outcomes = writer.submit(store_observations, rows) if rows else []
    if Outcome.FORBIDDEN in outcomes:
        for row, outcome in zip(rows, outcomes, strict=True):
            if row.correction and outcome is Outcome.FORBIDDEN:
                rejected.append(Rejection(row.correction.index, NOT_ITS_OWN))
        rejected.sort(key=attrgetter("index"))
    return Receipt(outcomes.count(Outcome.STORED), outcomes.count(Outcome.DUPLICATE), rejected)


def to_row(item: ObservationItem, occurred_us: int) -> Row:
    """What the API and files check alike. Raises ValueError naming the field at fault."""
    if item.value is not None and not -MAX_VALUE <= item.value <= MAX_VALUE:
        raise ValueError(f"value must be a finite number within ±{MAX_VALUE:g}.")
    return Row(
        None if item.id is None else clean_id(item.id, "id"),
        clean_id(item.unit, "unit"),
        clean_id(item.event, "event", MAX_EVENT_LENGTH),
        item.value,
        occurred_us,
        clean_details(item.properties, "properties"),
    )


def _dated(timestamp: str | float, clock: SenderClock, now_us: int) -> tuple[int, int | None]:
    start_us, precision_us = read_time(timestamp, "timestamp")
    if clock.error_us:
        start_us += clock.shift_us(precision_us)
    check_time(start_us, now_us, "timestamp")
    if start_us <= now_us < start_us + precision_us:
        precision_us = now_us - start_us + 1  # it had happened by the time that it arrived
    return start_us, precision_us if precision_us > 1 else None


def _experiment_id(key: str) -> int:
    if (served := cache.current().experiment(key)) is None:
        raise ValueError(f"No experiment has the key {key[:100]!r}.")
    return served.id
