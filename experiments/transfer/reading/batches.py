"""Steps that every reader of a column takes on a batch of rows."""

from collections.abc import Callable
from typing import Any

import polars as pl

from experiments.wording import plural, quoted

from .errors import MAX_LISTED, BadRow, BadRows


def reject(
    batch: pl.DataFrame,
    faulty: pl.Series,
    bad: BadRows,
    cause: str | Callable[[dict[str, Any]], str],
) -> pl.DataFrame:
    """Moves the faulty rows to `bad`, and returns the rest."""
    if not faulty.any():
        return batch
    faulty = faulty.fill_null(False)
    rows = batch.filter(faulty)
    found = []
    for row in rows.head(MAX_LISTED).iter_rows(named=True):
        text = cause(row) if callable(cause) else cause
        if "part" in row:
            text = f"in {quoted(row['part'])}, {text}"
        if repeats := row.get("repeats", 1) - 1:
            text += f" It recurs in {plural(repeats, 'later row')}."
        found.append(BadRow(row["line"], text))
    bad.add(found, count_rows(rows))
    return batch.filter(~faulty)


def count_rows(batch: pl.DataFrame) -> int:
    """In a batch with a column `repeats`, each row stands for that many equal ones."""
    return int(batch["repeats"].sum()) if "repeats" in batch.columns else batch.height


def by_distinct(cells: pl.Series, read: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """`read(cells)`, reading each spelling once."""
    distinct = cells.drop_nulls().unique()
    if distinct.is_empty() or distinct.len() > cells.len() // 2:
        return read(cells)
    if distinct.len() == 1 and not cells.has_nulls():
        return read(distinct).new_from_index(0, cells.len())
    return read(distinct).gather(cells.cast(pl.Enum(distinct)).to_physical())
