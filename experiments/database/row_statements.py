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
        database.ensure_connection()
        parameters = (_encode(rows).decode(),)
        # The driver's own cursor: Django's binds on the client, so it cannot prepare.
        with database.wrap_database_errors:
            if database.vendor == "sqlite":
                cursor = database.connection.execute(self.sqlite, parameters)
            else:
                cursor = psycopg.Cursor(database.connection)
                cursor.execute(self.postgresql, parameters, prepare=writer.is_current_thread())
            returned = [row[0] for row in cursor.fetchall()] if cursor.description else []
            return cursor.rowcount, returned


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
