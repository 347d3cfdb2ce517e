"""The rows that a question asks about, typed and checked."""

from collections.abc import Iterator

import polars as pl

from experiments.transfer.reading.batches import count_rows, reject
from experiments.transfer.reading.dates import Dates, looks_like_dates
from experiments.transfer.reading.errors import BadRows, FileError
from experiments.transfer.reading.header import TOTAL_LABEL, simplify
from experiments.transfer.reading.labels import Arms, equals, read_ids
from experiments.transfer.reading.numbers import Numbers
from experiments.transfer.reading.options import Question
from experiments.transfer.reading.selecting import selected_batches
from experiments.transfer.reading.table import Table
from experiments.wording import plural, quoted

COLLAPSE_FROM = 20_000


def usual_date_column(table: Table) -> str | None:
    """A column that is named like the date of exposure, and that holds dates or day numbers."""
    if (name := table.usual_column("date")) is None:
        return None
    cells = table.head(200)[str(table.column(name, "date"))]
    numbered = simplify(name) == "day" and not cells.cast(pl.UInt16, strict=False).has_nulls()
    return name if numbered or looks_like_dates(cells) else None


def _repeated_ids(table: Table) -> list[str]:
    if name := table.usual_column("unit"):
        ids = table.head(5_000)[str(table.names.index(name))].drop_nulls()
        if ids.is_duplicated().any():
            return [f"Ids repeat in column {quoted(name)}. To count each once, set --unit to it."]
    return []


class Rows:
    """Batches of `line`, `arm`, `day`, `metric` and any of `unit`, `count`, `sd` and `repeats`."""

    def __init__(self, table: Table, question: Question) -> None:
        self.table, self.question = table, question
        self.bad = BadRows()
        self.notes: list[str] = []
        date = None if question.no_date else question.date or usual_date_column(table)
        named = {role: getattr(question, role) for role in ("arm", "metric", "unit", "count", "sd")}
        named["date"] = date
        self.columns = {role: table.column(n, role) for role, n in named.items() if n}
        if self.columns["arm"] == self.columns["metric"]:
            raise FileError("--arm and --metric name the same column.", "metric")
        self.names = {role: table.names[position] for role, position in self.columns.items()}
        self.arms = Arms(self.names["arm"])
        self.dates = Dates(table, self.columns["date"], day_numbers=True) if date else None
        roles = ["count", "sd"] + ([] if question.event else ["metric"])
        numeric = {role: self.columns[role] for role in roles if role in self.columns}
        self.numbers = Numbers(table, numeric, whole=["count"])
        self.blanks, self.first_blank = 0, 0
        if not (question.unit or question.count):
            self.notes += _repeated_ids(table)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        for batch in selected_batches(self.table, self.columns, self.question.where, self.bad):
            if not (self.question.unit or self.question.count):
                batch = _collapsed(batch)
            yield self._typed(self._wanted(batch))

    def nothing_left(self) -> FileError:
        if self.bad.count:
            return FileError(f"No row can be used.\n{self.bad.describe_rows(5)}")
        return self.table.no_rows()

    def _wanted(self, batch: pl.DataFrame) -> pl.DataFrame:
        if self.question.count:
            labels = (pl.col(role) for role in ("arm", "date") if role in self.columns)
            is_total = pl.any_horizontal(c.str.contains(f"^(?:{TOTAL_LABEL})$") for c in labels)
            is_total = is_total.fill_null(False)
            if (totals := batch.filter(is_total)).height:
                self.notes.append(
                    f"Left out {plural(totals.height, 'row')} of totals, from line "
                    f"{totals['line'][0]}."
                )
                batch = batch.filter(~is_total)
        return batch

    def _typed(self, batch: pl.DataFrame) -> pl.DataFrame:
        question, bad = self.question, self.bad
        if question.unit:
            batch = read_ids(batch, "unit", self.names["unit"], bad)
        if question.event:
            batch = batch.with_columns(metric=equals(batch["metric"], [question.event]).cast(float))
        for role in self.numbers.columns:
            batch = self.numbers.read(batch, role, bad)
        if self.dates:
            batch = self.dates.read(batch, "date", bad)
            batch = batch.with_columns(day=self.dates.days(batch["date"]))
        else:
            batch = batch.with_columns(day=pl.lit(0, pl.Int32))
        batch = batch.with_columns(arm=self.arms.read(batch))
        # In an event log, the arm may be on only one of a unit's rows.
        if not question.unit:
            cause = f"column {quoted(self.names['arm'])} has no arm."
            batch = reject(batch, batch["arm"].is_null(), bad, cause)
        if batch["metric"].has_nulls():
            blanks = batch.filter(pl.col("metric").is_null())
            self.blanks += count_rows(blanks)
            self.first_blank = self.first_blank or blanks["line"][0]
            if question.blank == "skip":
                batch = batch.drop_nulls("metric")
        return batch


def _collapsed(batch: pl.DataFrame) -> pl.DataFrame:
    """A large batch of mostly equal rows as its distinct ones, each with its `repeats`."""
    if batch.height < COLLAPSE_FROM or batch.head(2_000).drop("line").n_unique() > 1_000:
        return batch
    distinct = batch.group_by(pl.exclude("line")).agg(pl.col("line").min(), repeats=pl.len())
    return distinct.sort("line")
