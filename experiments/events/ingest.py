"""Checking the observations that applications send."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from experiments.database import writer
from experiments.limits import MAX_EVENT_LENGTH, MAX_VALUE
from experiments.serving.inputs import (
    Rejection,
    check_time,
    clean_details,
    clean_id,
    read_each,
    read_time,
)

from .store import Outcome, Row, store_observations


class ObservationItem(Struct):
    unit: str | int
    event: str
    id: Annotated[str | int | None, Meta(description="Makes a retry safe.")] = None
    value: float | None = None
    timestamp: Annotated[str | float | None, Meta(description="ISO 8601; now if left out.")] = None
    properties: dict[str, Any] | None = None


class Receipt(Struct):
    accepted: int
    duplicates: int
    rejected: list[Rejection]


def read_item(item: Any) -> ObservationItem:
    return msgspec.convert(item, ObservationItem)


def record_observations(
    items: Sequence[Any],
    now_us: int,
    clock_error_us: int = 0,
    read: Callable[[Any], ObservationItem | None] = read_item,
) -> Receipt:
    """Store the good items, and reject each bad one alone. `read` may pass over an item."""

    def read_row(item: Any) -> Row | None:
        observation = read(item)
        return None if observation is None else to_row(observation, now_us, clock_error_us)

    rows, rejected = read_each(items, read_row)
    accepted = writer.submit(store_observations, rows).count(Outcome.STORED) if rows else 0
    return Receipt(accepted, len(rows) - accepted, rejected)


def to_row(item: ObservationItem, now_us: int, clock_error_us: int = 0) -> Row:
    """Raises ValueError naming the field at fault."""
    if item.value is not None and not -MAX_VALUE <= item.value <= MAX_VALUE:
        raise ValueError(f"value must be a finite number within ±{MAX_VALUE:g}.")
    occurred_us = now_us
    if item.timestamp is not None:
        occurred_us = read_time(item.timestamp, "timestamp") + clock_error_us
        check_time(occurred_us, now_us, "timestamp")
    return Row(
        None if item.id is None else clean_id(item.id, "id"),
        clean_id(item.unit, "unit"),
        clean_id(item.event, "event", MAX_EVENT_LENGTH),
        item.value,
        occurred_us,
        clean_details(item.properties, "properties"),
    )
