"""Checking and storing observations."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Annotated, Any, NamedTuple

import msgspec
from django.db import connection, transaction
from msgspec import Meta, Struct

from experiments.database import writer
from experiments.database.row_statements import Statement, over_rows
from experiments.limits import MAX_EVENT_LENGTH, MAX_VALUE
from experiments.serving.inputs import (
    Rejection,
    check_time,
    clean_details,
    clean_id,
    read_each,
    read_time,
)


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


class Row(NamedTuple):
    key: str | None
    unit: str
    event: str
    value: float | None
    occurred_us: int
    properties: dict[str, Any] | None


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
    accepted = sum(writer.submit(store_observations, rows)) if rows else 0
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


_NAME_EVENTS = over_rows(
    "INSERT INTO experiments_event SELECT name FROM {rows} r WHERE true ON CONFLICT DO NOTHING",
    name="text",
)
_plain_insert = over_rows(
    """
    INSERT INTO experiments_observation (key, unit, event, value, occurred_us, properties)
    SELECT sender_id, unit, event, amount, occurred_us, properties FROM {rows} r WHERE true
    ON CONFLICT DO NOTHING""",
    sender_id="text",
    unit="text",
    event="text",
    amount="float8",
    occurred_us="bigint",
    properties="jsonb",
)
# SQLite returns rows one by one, giving up the interpreter for each. It has a single writer,
# so its newest rows are ours and can be read in one piece instead.
_INSERT = Statement(_plain_insert.sqlite, f"{_plain_insert.postgresql} RETURNING key")
_NEWEST_KEYS = """
    SELECT json_group_array(key)
    FROM (SELECT key FROM experiments_observation ORDER BY id DESC LIMIT %s)"""


def store_observations(rows: list[Row]) -> list[bool]:
    """For each row, whether it was new. One whose key is already stored is dropped."""
    # Sorted, because two overlapping batches in different orders deadlock on PostgreSQL.
    ordered = sorted((row for row in rows if row.key is not None), key=itemgetter(0))
    ordered += [row for row in rows if row.key is None]
    with transaction.atomic(savepoint=False):
        _NAME_EVENTS.run(sorted({(row.event,) for row in rows}))
        count, keys = _INSERT.run(ordered)
        if count == len(rows):
            return [True] * count
        if connection.vendor == "sqlite":
            with connection.cursor() as cursor:
                keys = msgspec.json.decode(cursor.execute(_NEWEST_KEYS, [count]).fetchone()[0])
    unclaimed = dict.fromkeys(keys, True)
    return [row.key is None or unclaimed.pop(row.key, False) for row in rows]
