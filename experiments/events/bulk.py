"""Storing many new observations at once, from a frame. This loads Polars."""

import io
from typing import Any

import msgspec
import polars as pl
from django.db import IntegrityError, connection, transaction

from experiments.models import Observation

from .store import Row, name_events

# Properties are JSON text.
SCHEMA = {
    "key": pl.String,
    "unit": pl.String,
    "event": pl.String,
    "value": pl.Float64,
    "occurred_us": pl.Int64,
    "properties": pl.String,
    "precision_us": pl.Int64,
    "experiment_id": pl.Int64,
}
_TARGET = f"{Observation._meta.db_table} ({', '.join(SCHEMA)}, imported_by_id)"
_encode = msgspec.json.Encoder(order="sorted").encode


def rows_at_once() -> int:
    """Every other write to SQLite waits for the batch."""
    return 2_000 if connection.vendor == "sqlite" else 20_000


def insert_new(rows: pl.DataFrame, import_id: int | None) -> bool:
    """Stores them all or, if the event and key of any are taken, none. Give them in key order."""
    if rows.is_empty():
        return True
    rows = rows.select(*SCHEMA, imported_by_id=pl.lit(import_id, pl.Int64))
    try:
        with transaction.atomic(), connection.cursor() as cursor, connection.wrap_database_errors:
            name_events(set(rows["event"].unique()))
            if connection.vendor == "postgresql":
                text = io.BytesIO()
                rows.write_csv(text, include_header=False)
                with cursor.copy(f"COPY {_TARGET} FROM STDIN (FORMAT csv)") as copy:
                    copy.write(text.getbuffer())
            else:
                insert = f"INSERT INTO {_TARGET} VALUES ({', '.join('?' * rows.width)})"
                connection.connection.executemany(insert, rows.iter_rows())
    except IntegrityError:
        return False
    return True


def as_json(properties: dict[str, Any] | None) -> str | None:
    return _encode(properties).decode() if properties else None


def in_one_spelling(texts: pl.Series) -> pl.Series:
    """Stored properties as `as_json` spells them, so that equal ones compare equal."""
    spellings = {text: as_json(msgspec.json.decode(text)) for text in texts.drop_nulls().unique()}
    return texts.replace_strict(spellings, default=None, return_dtype=pl.String)


def as_frame(rows: list[Row]) -> pl.DataFrame:
    columns = {name: [getattr(row, name) for row in rows] for name in SCHEMA}
    columns["properties"] = list(map(as_json, columns["properties"]))
    return pl.DataFrame(columns, schema=SCHEMA)


def as_rows(frame: pl.DataFrame) -> list[Row]:
    rows = frame.select(*SCHEMA).iter_rows(named=True)
    return [
        Row(**row | {"properties": msgspec.json.decode(row["properties"] or "null")})
        for row in rows
    ]
