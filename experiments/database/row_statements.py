"""Statements over many rows, which travel as one JSON parameter.

That is several times faster than `bulk_create`, and the text of a statement never varies, so
the writer thread plans it once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import psycopg
from django.db import connections

from . import writer

_encode = msgspec.json.Encoder().encode
_writers_cursors: dict[str, psycopg.Cursor] = {}
# The offset keeps SQLite from merging this select, and then writing a row's text for each column.
_EACH_ONCE = "SELECT value FROM json_each(?) LIMIT -1 OFFSET 0"


@dataclass(frozen=True)
class Statement:
    sqlite: str
    postgresql: str

    def run(self, rows: Sequence[Any]) -> tuple[int, list[Any]]:
        """The number of rows changed, and the first column of those returned."""
        database = connections["default"]
        database.close_if_health_check_failed()
        if database.connection is None:
            database.ensure_connection()
        parameters = (_encode(rows).decode(),)
        # The driver's own cursor: Django's binds on the client, so it cannot prepare.
        with database.wrap_database_errors:
            if database.vendor == "sqlite":
                cursor = database.connection.execute(self.sqlite, parameters)
                returned = cursor.fetchall()
            else:
                on_writer = writer.is_current_thread()
                cursor = (self._kept_cursor if on_writer else psycopg.Cursor)(database.connection)
                cursor.execute(self.postgresql, parameters, prepare=on_writer)
                returned = [] if cursor.rownumber is None else cursor.fetchall()
            return cursor.rowcount, [row[0] for row in returned]

    def _kept_cursor(self, connection: psycopg.Connection) -> psycopg.Cursor:
        """A cursor that runs one statement again and again looks up its adapters once."""
        cursor = _writers_cursors.get(self.postgresql)
        if cursor is None or cursor.connection is not connection:
            cursor = _writers_cursors[self.postgresql] = psycopg.Cursor(connection)
        return cursor


def over_rows(sql: str, **columns: str) -> Statement:
    """`sql` names the rows `{rows}`, with these columns (name to PostgreSQL type).

    `{json_list}` is the aggregate that makes a JSON array.
    """
    for_sqlite = ", ".join(
        f"json_extract(value, '$[{i}]') AS {name}" for i, name in enumerate(columns)
    )
    for_postgresql = ", ".join(
        f"NULLIF(value->{i}, 'null') AS {name}"
        if kind == "jsonb"
        else f"(value->>{i})::{kind} AS {name}"
        for i, (name, kind) in enumerate(columns.items())
    )
    return Statement(
        sql.format(
            rows=f"(SELECT {for_sqlite} FROM ({_EACH_ONCE}))",
            json_list="json_group_array",
        ),
        sql.format(
            rows=f"(SELECT {for_postgresql} FROM jsonb_array_elements(%s::text::jsonb))",
            json_list="json_agg",
        ),
    )
