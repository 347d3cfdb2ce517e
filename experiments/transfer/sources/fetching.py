"""Running a source's query for a span of time, and reading its rows as a file's are read."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple
from uuid import UUID

import msgspec
import polars as pl
from sqlalchemy import Connection

from experiments.durations import DAY_US
from experiments.models.fields import from_microseconds
from experiments.models.sources import Source
from experiments.transfer.reading.errors import BadRows
from experiments.transfer.reading.header import USUAL_NAMES, simplify
from experiments.transfer.reading.options import Layout, Reading
from experiments.transfer.reading.parts import ResultPart
from experiments.transfer.reading.records import ROLES, read_frames
from experiments.transfer.reading.table import Table
from experiments.wording import listed, quoted

from .connections import connect
from .databases import Terms
from .errors import SourceError
from .query_text import with_bounds

ROWS_AT_ONCE, BLOCK_CHARACTERS = 10_000, 2**22
SAMPLE_ROWS = 20
_POSTGRESQL_DECIMALS = (701, 1700)  # double precision and numeric, as type codes
# Periods and stated precisions belong to our own exports. A link's time only bounds the query.
_LEFT_TO_FILES = {"period", "period_weight", "precision_us"}


class Span(NamedTuple):
    since_us: int
    until_us: int

    @property
    def dates(self) -> tuple[str, str]:
        """As SQL. Every database compares a bare date with any type of time, and prunes by it.

        They are a day wider on each side, since the times may be of any zone.
        """
        since, until = max(self.since_us - DAY_US, 0), self.until_us + 2 * DAY_US - 1
        return f"'{from_microseconds(since):%F}'", f"'{from_microseconds(until):%F}'"


@dataclass(frozen=True)
class Columns:
    """A query's columns, and the position of each one that has a role."""

    names: list[str]
    roles: dict[str, int]
    types: list[Any]  # as the driver names them

    @property
    def kept(self) -> list[int]:
        """The rest, which become properties or attributes."""
        return [at for at in range(len(self.names)) if at not in self.roles.values()]


@dataclass(frozen=True)
class Query:
    source: Source
    seconds: int
    folder: Path

    def columns(self, span: Span) -> Columns:
        """Until a pull has succeeded, a few rows are read too, to see that times are times."""
        limit = 0 if self.source.complete_from else SAMPLE_ROWS
        with self._connect() as connection:
            result = connection.exec_driver_sql(f"{self._select(span)} LIMIT {limit}")
            names = [column[0] for column in result.cursor.description]
            types = [column[1] for column in result.cursor.description]
            rows = result.fetchall()
        columns = Columns(names, _find_roles(names, self.source.kind), types)
        if (at := columns.roles.get("time")) is not None:
            _check_times(names[at], [_as_text(row[at]) for row in rows if row[at] is not None])
        return columns

    def fetch(self, columns: Columns, span: Span, newest: int | None = None) -> Table:
        """Copies the rows to disk, so that the user's database is held only while it answers."""
        path = self.folder / "rows.csv"
        with self._connect() as connection:
            is_postgresql = connection.dialect.name == "postgresql"
            sql = self._select(span, _with_plain_ids(columns) if is_postgresql else "*")
            if (at := columns.roles.get("time")) is not None:
                time = connection.dialect.identifier_preparer.quote_identifier(columns.names[at])
                since, until = span.dates
                sql += f" WHERE {time} >= {since} AND {time} < {until}"
                sql += f" ORDER BY {time} DESC" if newest else ""
            sql += f" LIMIT {newest}" if newest else ""
            save = _copy_rows if is_postgresql else _write_rows
            save(connection, sql, path)
        reading = Reading(decimal="point", timezone=self.source.time_zone)
        return Table({"query": ResultPart(path, columns.names)}, "query", reading, [])

    def read(
        self, table: Table, columns: Columns, span: Span, bad: BadRows
    ) -> Iterator[pl.DataFrame]:
        """The good rows that lie in the span, with the fields of a `Record`."""
        kept = [] if self.source.kind == Source.Kind.LINKS else columns.kept
        return read_frames(
            table, columns.roles, Layout(), bad, kept, within=span, characters=BLOCK_CHARACTERS
        )

    def _select(self, span: Span, columns: str = "*") -> str:
        text = with_bounds(self.source.query, *span.dates)
        return f"SELECT {columns} FROM ({text}\n) AS source_rows"  # it may end with a comment

    def _connect(self) -> AbstractContextManager[Connection]:
        source = self.source
        return connect(source.connection, Terms(source.query, self.seconds, source.time_zone))


def _find_roles(names: list[str], kind: str) -> dict[str, int]:
    """A column with the role's own name, in any case, comes before one with a usual name."""
    simple = list(map(simplify, names))
    if repeated := [name for name in names if simple.count(simplify(name)) > 1]:
        raise SourceError(f"The query has two columns called {quoted(repeated[0])}. Rename one.")
    required, optional = ROLES[kind]
    roles: dict[str, int] = {}
    for role in (*required, *optional, *(["time"] if kind == Source.Kind.LINKS else [])):
        called = [simplify(role), *USUAL_NAMES.get(role, ())] if role != "scope" else ["experiment"]
        free = [
            name for name in called if name in simple and simple.index(name) not in roles.values()
        ]
        if free and role not in _LEFT_TO_FILES:
            roles[role] = simple.index(free[0])
        elif role in required:
            example = "'purchase'" if role == "event" else "your_column"
            raise SourceError(
                f"The query has no column called {quoted(role)}, only {listed(names, 30)}. "
                f"Add one, as in: {example} AS {role}"
            )
    return roles


def _check_times(name: str, cells: Sequence[Any]) -> None:
    """Some databases would compare a number or other text with a date, and silently find none."""
    texts = pl.Series([str(cell) for cell in cells], dtype=pl.String)
    if texts.len() and not texts.str.contains(r"^\d{4}-\d\d-\d\d").any():
        raise SourceError(
            f"Column {quoted(name)} holds values like {quoted(texts[0])}. Make it a timestamp or "
            "a date in the query, with a function such as to_timestamp."
        )


def _with_plain_ids(columns: Columns) -> str:
    """Left alone, PostgreSQL would write the id 7 as 7.00, which no enrolled unit has."""
    selected = []
    for at, (name, type_code) in enumerate(zip(columns.names, columns.types, strict=True)):
        column = '"' + name.replace('"', '""') + '"'
        is_padded = type_code in _POSTGRESQL_DECIMALS and at != columns.roles.get("value")
        selected.append(f"trim_scale({column}::numeric)" if is_padded else column)
    return ", ".join(selected)


def _copy_rows(connection: Connection, sql: str, path: Path) -> None:
    """PostgreSQL writes the text itself, several times faster than Python could."""
    driver: Any = connection.connection.driver_connection
    with (
        path.open("wb") as file,
        driver.cursor().copy(f"COPY ({sql}) TO STDOUT (FORMAT csv)") as copy,
    ):
        file.writelines(copy)


def _write_rows(connection: Connection, sql: str, path: Path) -> None:
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        for rows in connection.exec_driver_sql(sql).partitions(ROWS_AT_ONCE):
            writer.writerows(map(_as_text, row) for row in rows)


def _as_text(value: Any) -> Any:
    """Or anything whose `str` is right. An id of 7 is "7", whatever type it was given."""
    match value:
        case float():
            return repr(value).removesuffix(".0")
        case Decimal():
            text = f"{value:f}"
            return text.rstrip("0").removesuffix(".") if "." in text else text
        case bytes() | bytearray():
            if value.isascii() and value.decode().isprintable():
                return value.decode()
            return UUID(bytes=bytes(value)) if len(value) == len(UUID(int=0).bytes) else value.hex()
        case dict() | list():
            return msgspec.json.encode(value).decode()
        case bool():
            return str(value).lower()
    return value
