"""The rows that a question asks about, typed and checked."""

from collections.abc import Iterator
from functools import partial

import polars as pl

from experiments.transfer.reading.batches import count_rows, reject
from experiments.transfer.reading.dates import Dates
from experiments.transfer.reading.errors import BadRows, FileError
from experiments.transfer.reading.labels import Arms, equals, fold, read_ids, reject_placeholders
from experiments.transfer.reading.numbers import Numbers
from experiments.transfer.reading.options import Question
from experiments.transfer.reading.own_exports import is_own_export
from experiments.transfer.reading.selecting import selected_batches
from experiments.transfer.reading.table import Table
from experiments.wording import listed, plural, quoted

from .columns import Columns, completed, is_opposite, usual_date_column
from .repeats import Copies, telling_columns

MAX_LABEL_COLUMNS = 20
MAX_WORDS = 30
_TOTAL_IDS = ["Total", "TOTAL", "total", "Totals", "Subtotal", "Grand Total", "Grand total"]


class Rows:
    """`texts` gives the rows as they are written, and `typed` reads them.

    A typed batch has `line`, `arm`, `day`, `metric` and any of `unit`, `count`, `sd`, `repeats`,
    and the other columns of totals, which `labels` names.
    """

    def __init__(self, table: Table, question: Question) -> None:
        self.table, self.likely = table, Columns(table, question.arm, question.metric)
        if self.likely.arm == self.likely.metric:
            raise FileError("--arm and --metric name the same column.", "metric")
        self.question = question = completed(question, self.likely)
        self.bad = BadRows()
        self.notes: list[str] = []
        date = None if question.no_date else question.date or usual_date_column(table)
        named = {role: getattr(question, role) for role in ("arm", "metric", "unit", "count", "sd")}
        named["date"] = date
        self.columns = {role: table.column(n, role) for role, n in named.items() if n}
        self.labels = self._label_columns() if question.count else {}
        self.columns |= self.labels
        if not (question.unit or question.count or question.rows) and self.likely.unit is not None:
            self.columns["id"] = self.likely.unit
        if question.copies == "drop" and not {"unit", "count", "id"} & self.columns.keys():
            raise FileError("Only ids tell a copy from an equal unit. Set --unit.", "unit")
        self.names = {role: table.names[position] for role, position in self.columns.items()}
        self.arms = Arms(self.names["arm"])
        self.dates = Dates(table, self.columns["date"], day_numbers=True) if date else None
        roles = ["count", "sd"] + ([] if question.event else ["metric"])
        numeric = {role: self.columns[role] for role in roles if role in self.columns}
        self.numbers = Numbers(table, numeric, whole=["count"])
        is_text = not question.event and self.likely.is_text(self.columns["metric"])
        self.words = self._outcome_words() if is_text else {}
        self.blanks, self.first_blank = 0, 0

    def _label_columns(self) -> dict[str, int]:
        """Text, and numbers that recur or rise as a week's number does; not other measures."""
        labels = {}
        for at in range(min(len(self.table.names), 100)):
            cells = self.likely.cells(at)
            is_free = at not in (*self.columns.values(), self.table.part_column)
            if is_free and (self.likely.is_text(at) or 2 * cells.n_unique() <= cells.len()):
                labels[f"label{at}"] = at
        return dict(list(labels.items())[:MAX_LABEL_COLUMNS])

    def _outcome_words(self) -> dict[str, str]:
        """For outcomes in words: 1 for one such as "Converted", and 0 for its opposite."""
        words: set[str] = set()
        for batch in self._read({"metric": self.columns["metric"]}):
            words.update(batch["metric"].drop_nulls().unique(maintain_order=True).head(MAX_WORDS))
            if len(words) >= MAX_WORDS:
                break
        pairs = [
            (one, other) for one in sorted(words) for other in words if is_opposite(other, one)
        ]
        column = quoted(self.names["metric"])
        if len({fold(one) for one, _ in pairs}) == 1:
            self.notes.append(f"{quoted(pairs[0][0])} in column {column} is a conversion.")
            return {one: "1" for one, _ in pairs} | {other: "0" for _, other in pairs}
        if self.question.count or len(words) >= MAX_WORDS:
            raise FileError(
                f"Column {column} holds text, such as {listed(sorted(words), 3)}. Set --metric to "
                "a column of numbers, or --event to the text that counts.",
                "metric",
            )
        raise FileError(
            f"Column {column} holds words, not numbers. Which one counts as the outcome? Set "
            f"--event to one of {listed(sorted(words))}.",
            "event",
        )

    def _read(self, columns: dict[str, int], bad: BadRows | None = None) -> Iterator[pl.DataFrame]:
        return selected_batches(self.table, columns, self.question.where, bad or BadRows())

    def _telling(self) -> dict[str, int]:
        return telling_columns(self.likely, bool(self.question.count)) | self.columns

    def copies(self) -> Copies:
        return Copies(partial(self._read, self._telling()))

    def texts(self) -> Iterator[pl.DataFrame]:
        for batch in (
            self._without_copies()
            if self.question.copies == "drop"
            else self._read(self.columns, self.bad)
        ):
            for role in {"id", "unit"}.intersection(self.columns):
                batch = self.without_totals(batch, batch[role].is_in(_TOTAL_IDS))
            yield batch

    def without_totals(self, batch: pl.DataFrame, is_total: pl.Series) -> pl.DataFrame:
        if not is_total.any():
            return batch
        lines = batch["line"].filter(is_total)
        self.notes.append(f"Left out {plural(lines.len(), 'row')} of totals, from line {lines[0]}.")
        return batch.filter(~is_total.fill_null(False))

    def _without_copies(self) -> Iterator[pl.DataFrame]:
        copies = self.copies()
        self.notes.append(f"Left out as copies: {plural(copies.count, 'row')}.")
        for batch in copies.left_out_of(partial(self._read, self._telling(), self.bad)):
            yield batch.drop(self._telling().keys() - self.columns.keys())

    def nothing_left(self) -> FileError:
        if self.bad.count:
            return FileError(f"No row can be used.\n{self.bad.describe_rows(5)}")
        return self.table.no_rows()

    def typed(self, batch: pl.DataFrame) -> pl.DataFrame:
        return self.with_arms_and_days(self.with_figures(batch))

    def with_figures(self, batch: pl.DataFrame) -> pl.DataFrame:
        if event := self.question.event:
            batch = batch.with_columns(metric=equals(batch["metric"], [event]).cast(float))
        elif self.words:
            batch = batch.with_columns(pl.col("metric").replace(self.words))
        for role in self.numbers.columns:
            batch = self.numbers.read(batch, role, self.bad)
        return batch

    def with_arms_and_days(self, batch: pl.DataFrame) -> pl.DataFrame:
        question, bad = self.question, self.bad
        if question.unit:
            batch = read_ids(batch, "unit", self.names["unit"], bad)
            if not is_own_export(self.table):
                batch = reject_placeholders(batch, "unit", self.names["unit"], bad)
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
