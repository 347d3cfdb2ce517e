"""The rows of a file to import, typed, and the means to sort them without holding them."""

import pickle
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice
from typing import Any, NamedTuple, TypeVar

import msgspec
import polars as pl

from experiments.wording import listed, quoted

from .batches import reject
from .dates import Dates
from .errors import BadRows, FileError
from .labels import read_ids, reject_placeholders, unguard
from .numbers import Numbers
from .options import Layout
from .own_exports import is_own_export
from .precision import Precisions, read_stated
from .selecting import selected_batches
from .table import Table

Item = TypeVar("Item")

_BLOCK_CHARACTERS = 2**19
# For each kind of file, the columns that it must have and those that it may.
ROLES = {
    "observations": (
        ("unit", "time", "event"),
        ("value", "id", "properties", "scope", "precision_us"),
    ),
    "assignments": (
        ("unit", "time", "arm"),
        ("attributes", "period", "period_weight", "precision_us"),
    ),
    "links": (("unit", "anonymous"), ()),
}


class Record(NamedTuple):
    """`label` is the event, the arm or the linked id; `value` an assignment's period's weight."""

    line: int
    unit: str
    label: str
    time_us: int
    precision_us: int | None
    experiment: str | None
    value: float | None
    id: str | None
    period: float | None
    json: str | None
    kept: dict[str, str | None] | None

    def details(self) -> dict[str, Any]:
        """Attributes or properties. Raises ValueError."""
        return read_details(self.json, self.kept)


def read_details(json: str | None, kept: dict[str, str | None] | None) -> dict[str, Any]:
    try:
        details = msgspec.json.decode(json, type=dict) if json else {}
    except (msgspec.DecodeError, RecursionError):
        raise ValueError(f"{quoted(json)} is not a JSON object.") from None
    return details | {name: text for name, text in (kept or {}).items() if text}


def find_columns(table: Table, kind: str, layout: Layout) -> dict[str, int]:
    required, optional = ROLES[kind]
    columns = {}
    unwanted = {"event": layout.event_name, "id": layout.no_id, "scope": layout.no_experiment}
    for role in (*required, *optional):
        if unwanted.get(role):
            continue
        if name := getattr(layout, role, None) or table.usual_column(role):
            columns[role] = table.column(name, role)
        elif role in required:
            advice = ", or give every row one event with --event-name" * (role == "event")
            raise FileError(
                f"No column is named like the {role}. Set --{role} to one of "
                f"{listed(filter(None, table.names), 30)}{advice}.",
                role,
            )
    if kind == "observations" and layout.event_name and "value" not in columns and not layout.zeros:
        _ask_if_outcomes(table, layout.event_name)
    if columns.get("id") == columns["unit"]:
        del columns["id"]
    # Only an export's pair of columns names periods: another tool's "period" means other things.
    if not {"period", "period_weight"} <= columns.keys():
        columns = {role: at for role, at in columns.items() if not role.startswith("period")}
    return columns


def _ask_if_outcomes(table: Table, event: str) -> None:
    """A file with a row for each unit says in a column whether the event happened."""
    if name := table.usual_column("metric"):
        raise FileError(
            f"Does column {quoted(name)} say whether {quoted(event)} happened? If so, set --value "
            "to it. If every row is such an event, set --zeros to keep.",
            "value",
        )


def read_records(
    table: Table, columns: dict[str, int], layout: Layout, bad: BadRows, *, exact: bool = False
) -> Iterator[Iterator[Record]]:
    kept = [table.column(name.strip(), "keep") for name in (layout.keep or "").split(",") if name]
    for frame in read_frames(table, columns, layout, bad, kept, exact=exact):
        yield map(Record._make, frame.iter_rows())


def read_frames(
    table: Table,
    columns: dict[str, int],
    layout: Layout,
    bad: BadRows,
    kept: list[int],
    *,
    exact: bool = False,
    within: tuple[int, int] | None = None,
    characters: int = _BLOCK_CHARACTERS,
) -> Iterator[pl.DataFrame]:
    """Frames with a `Record`'s fields, of all rows or of those `within` two times.

    With `exact`, times are so unless the file has a column that says otherwise, and ids are
    taken as they stand, since 0.1.0 stored placeholders and its bundles must open whole.
    """
    names = {role: table.names[position] for role, position in columns.items()}
    numeric: dict[str, int] = {
        r: columns[r] for r in ("value", "period", "period_weight") if r in columns
    }
    numbers = Numbers(table, numeric, whole=["period"])
    dates = Dates(table, columns["time"]) if "time" in columns else None
    precisions = Precisions(dates) if dates and not exact else None
    ids_were_stored = exact or is_own_export(table)
    label = next((role for role in ("event", "arm", "anonymous") if role in columns), None)

    def first(*roles: str) -> pl.Expr:
        return next((pl.col(role) for role in roles if role in columns), pl.lit(None))

    wanted = columns | {f"kept{position}": position for position in kept}
    for batch in selected_batches(table, wanted, layout.where, bad, characters):
        if dates:
            batch = dates.read(batch.with_columns(written="time"), "time", bad)
        if dates and within:
            batch = batch.filter(pl.col("time").is_between(*within, closed="left"))
        batch = read_ids(batch, "unit", names["unit"], bad)
        if label:
            cause = f"column {quoted(names[label])} is empty."
            batch = reject(batch, batch[label].is_null(), bad, cause)
        for role in ("unit", "anonymous"):
            if role in columns and not ids_were_stored:
                batch = reject_placeholders(batch, role, names[role], bad)
        if "id" in columns:
            batch = read_ids(batch, "id", names["id"], bad, required=False)
        for role in numeric:
            batch = numbers.read(batch, role, bad)
        if "precision_us" in columns:
            batch = read_stated(batch, bad)
        elif precisions:
            batch = batch.with_columns(
                precision_us=precisions.read(batch["written"], batch["time"])
            )
        yield batch.select(
            "line",
            "unit",
            label=unguard(batch[label]) if label else pl.lit(layout.event_name),
            time_us=first("time"),
            precision_us="precision_us" if precisions else first("precision_us"),
            experiment=unguard(batch["scope"]) if "scope" in columns else None,
            value=first("value", "period_weight"),
            id=first("id"),
            period=first("period"),
            json=first("properties", "attributes"),
            kept=pl.struct(pl.col(f"kept{at}").alias(table.names[at]) for at in sorted(set(kept)))
            if kept
            else None,
        )


def sorted_on_disk(items: Iterable[tuple[str, int, Item]]) -> Iterator[Item]:
    """The items in the order of the text and then the number that come with each."""
    with closing(sqlite3.connect("")) as database:  # the empty name makes a temporary file
        database.execute("CREATE TABLE item (key, rank, data)")
        database.executemany(
            "INSERT INTO item VALUES (?, ?, ?)",
            ((key, rank, pickle.dumps(item)) for key, rank, item in items),
        )
        for (data,) in database.execute("SELECT data FROM item ORDER BY key, rank"):
            yield pickle.loads(data)


def in_batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch
