"""Storing observations, and the corrected forms of those that are stored."""

from enum import Enum, auto
from functools import cache
from itertools import islice
from operator import attrgetter
from typing import Any

import msgspec
from django.db import connection, transaction
from msgspec import Struct
from msgspec.structs import replace

from experiments.database.row_statements import Statement, over_rows
from experiments.models import Observation
from experiments.serving.links import linked_ids

CORRECTIONS_LOCK = 7_001


class Correction(Struct, array_like=True, gc=False):
    """Asks that a row take the place of the stored one with its event and key."""

    index: int = 0  # in its request, for the receipt
    keeps_time: bool = False


class Row(Struct, array_like=True, omit_defaults=True, gc=False):
    """An observation's columns, in the order in which the statements below read them."""

    key: str | None
    unit: str
    event: str
    value: float | None
    occurred_us: int
    properties: dict[str, Any] | None
    precision_us: int | None = None
    public: bool | None = None
    experiment_id: int | None = None
    imported_by_id: int | None = None
    replaces: int | None = None
    correction: Correction | None = None


class Outcome(Enum):
    STORED = auto()
    DUPLICATE = auto()
    FORBIDDEN = auto()


FIELDS = Row.__struct_fields__[:-1]
_TYPES = {
    "sender_id": "text",
    "unit": "text",
    "event": "text",
    "amount": "float8",
    "occurred_us": "bigint",
    "properties": "jsonb",
    "precision_us": "bigint",
    "public": "boolean",
    "experiment_id": "bigint",
    "imported_by_id": "bigint",
    "replaces": "bigint",
}
content = attrgetter("unit", "value", "occurred_us", "precision_us", "properties", "experiment_id")

_NAME_EVENTS = over_rows(
    "INSERT INTO experiments_event SELECT name FROM {rows} r WHERE true ON CONFLICT DO NOTHING",
    name="text",
)
_NAME = "key || '\x01' || event"


@cache
def _insert(width: int) -> Statement:
    """For rows that set only their first columns. Reading the rest as nulls takes time."""
    plain = over_rows(
        f"""
        INSERT INTO experiments_observation ({", ".join(FIELDS[:width])})
        SELECT * FROM {{rows}} r WHERE true ON CONFLICT DO NOTHING""",
        **dict(islice(_TYPES.items(), width)),
    )
    named = f"WITH new AS ({plain.postgresql} RETURNING {_NAME} AS name)"
    return Statement(plain.sqlite, f"{named} SELECT COALESCE(json_agg(name), '[]')::text FROM new")


# SQLite returns rows one by one, giving up the interpreter for each. It has a single writer,
# so its newest rows are ours and can be read in one piece instead.
_NEWEST_NAMES = f"""
    SELECT json_group_array({_NAME})
    FROM (SELECT key, event FROM experiments_observation ORDER BY id DESC LIMIT %s)"""

# Two standing rows cannot share a key. So a successor first waits as a removed row, whose
# `removal` is minus the id of the row that it follows.
_INSERT_WAITING = over_rows(
    f"INSERT INTO experiments_observation ({', '.join(FIELDS)}, removal) SELECT * FROM {{rows}} r",
    **_TYPES,
    removal="bigint",
)
_REMOVE_FOLLOWED = """
    UPDATE experiments_observation SET removal = waiting.id
    FROM (SELECT id, -removal AS follows FROM experiments_observation WHERE removal < 0) waiting
    WHERE experiments_observation.id = waiting.follows"""


def store_observations(rows: list[Row]) -> list[Outcome]:
    """A row whose event and key are stored already is dropped, unless it is a correction."""
    # Sorted, because two overlapping batches in different orders deadlock on PostgreSQL.
    ordered = [row for row in rows if row.key is not None]
    events = {row.event for row in rows}
    if len(events) > 1:
        ordered.sort(key=attrgetter("event"))
    ordered.sort(key=attrgetter("key"))
    ordered += [row for row in rows if row.key is None]
    with transaction.atomic(savepoint=False):
        name_events(events)
        count, names = _insert(_width(rows)).run(ordered)
        if connection.vendor == "postgresql":
            names = msgspec.json.decode(names[0])
            count = len(names)
        if count == len(rows):
            return [Outcome.STORED] * count
        if connection.vendor == "sqlite":
            with connection.cursor() as cursor:
                names = msgspec.json.decode(cursor.execute(_NEWEST_NAMES, [count]).fetchone()[0])
        unclaimed = dict.fromkeys(names, True)
        outcomes, corrections = [Outcome.STORED] * len(rows), {}
        for at, row in enumerate(rows):
            if row.key is not None and not unclaimed.pop(f"{row.key}\x01{row.event}", False):
                outcomes[at] = Outcome.DUPLICATE
                if row.correction:
                    corrections[at] = row
        if corrections:
            for at, outcome in zip(corrections, _correct([*corrections.values()]), strict=True):
                outcomes[at] = outcome
    return outcomes


def name_events(events: set[str]) -> None:
    _NAME_EVENTS.run([(event,) for event in sorted(events)])


def _width(rows: list[Row]) -> int:
    width = len(FIELDS)
    while FIELDS[width - 1] != "properties" and not any(map(attrgetter(FIELDS[width - 1]), rows)):
        width -= 1
    return width


def _correct(rows: list[Row]) -> list[Outcome]:
    """Of several corrections to one observation, the last stands."""
    lock_corrections()
    stored = Observation.objects.filter(key__in={row.key for row in rows})
    ids, standing = {}, {}
    for pk, *columns in stored.values_list("pk", *FIELDS):
        row = Row(*columns)
        ids[row.event, row.key], standing[row.event, row.key] = pk, row
    outcomes, successors, gone = [], {}, []
    for row in rows:
        name = row.event, row.key
        old = standing.get(name)
        if old and row.correction and row.correction.keeps_time:
            row = replace(row, occurred_us=old.occurred_us, precision_us=old.precision_us)
        if old is None:  # removed since the insert found it
            gone.append(row)
            outcomes.append(Outcome.STORED)
        elif row.public and not _is_own(old, row.unit):
            outcomes.append(Outcome.FORBIDDEN)
        elif content(row) == content(old):
            outcomes.append(Outcome.DUPLICATE)
        else:
            standing[name] = successors[ids[name]] = replace(row, replaces=ids[name])
            outcomes.append(Outcome.STORED)
    supersede(successors)
    if gone:
        store_observations(gone)
    return outcomes


def _is_own(stored: Row, unit: str) -> bool:
    """Anyone can read a client key, and order numbers are easy to guess."""
    return bool(stored.public) and (stored.unit == unit or stored.unit in linked_ids(unit))


def lock_corrections() -> None:
    """Until the transaction ends, no one else replaces or removes. SQLite has one writer anyway."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [CORRECTIONS_LOCK])


def supersede(successors: dict[int, Row]) -> None:
    """Put each row in place of the one with that id. At any marks, just one of the two counts."""
    if not successors:
        return
    columns = attrgetter(*FIELDS)
    _INSERT_WAITING.run([(*columns(row), -pk) for pk, row in successors.items()])
    with connection.cursor() as cursor:
        cursor.execute(_REMOVE_FOLLOWED)
    Observation.with_removed.filter(removal__lt=0).update(removal=None)
