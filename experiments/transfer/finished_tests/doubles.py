"""Checks that no unit or event counts twice, made as the rows go by."""

from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from experiments.transfer.reading.errors import FileError
from experiments.wording import quoted

from .repeats import Hashes
from .rows import Rows

MINUTE_US = 60_000_000
MOSTLY = 0.9
SAMPLE_ROWS = 5_000


def each_unit_once(rows: Rows) -> Iterator[pl.DataFrame]:
    """The rows of a file that should have one for each unit. At their end, asks if ids repeat."""
    if "id" not in rows.columns:
        yield from rows.texts()
        return
    # A column called just "id" may number each arm's rows from 1.
    key = pl.col("id").hash()
    if not rows.likely.has_persons:
        key = key.xor(pl.col("arm").hash(1))
    key = pl.when(pl.col("id").is_not_null()).then(key)
    with Hashes() as ids:
        for batch in rows.texts():
            ids.add(batch.select(key).to_series().drop_nulls())
            yield batch.drop("id")
        repeats = ids.repeats()
    if not len(repeats):
        return
    column = quoted(rows.names["id"])
    if not rows.question.copies and (copies := rows.copies()).count >= MOSTLY * len(repeats):
        raise copies.question(f"they are further events of a unit, set --unit to {column}")
    found = (batch.filter(key == pl.lit(repeats[0], pl.UInt64)) for batch in rows.texts())
    example = next(batch["id"][0] for batch in found if batch.height)
    raise FileError(
        f"Ids repeat in column {column}, such as {quoted(example)}. Are those rows one unit's? "
        f"Then set --unit to {column}. If each is a different unit, set --rows to units.",
        "unit",
    )


class CopyWatch:
    """Tells an event log's copied rows from events that are equal by chance.

    `later_rows` counts the rows after the first of each unit that has an outcome.
    """

    def __init__(self, rows: Rows) -> None:
        self.rows, self.later_rows, self.equal_rows = rows, 0, 0
        self.sample = pl.DataFrame()

    def over(self, batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        with Hashes() as events:
            for batch in batches:
                counted = batch.select(pl.col("^(unit|date|metric)$")).filter(pl.col("metric") != 0)
                events.add(counted.hash_rows())
                if self.sample.height < SAMPLE_ROWS:
                    self.sample = pl.concat([self.sample, counted.drop("unit").head(SAMPLE_ROWS)])
                yield batch
            self.equal_rows = len(events.repeats())

    def check(self, are_amounts: bool) -> None:
        if self.rows.question.copies or not self.equal_rows:
            return
        # How often two events of a unit have the same amount and time by chance.
        _, sizes = np.unique(self.sample["metric"].to_numpy(), return_counts=True)
        chance = float(((sizes / sizes.sum()) ** 2).sum())
        if self.rows.dates and self._has_clock_times():
            chance = 1e-4
        elif not are_amounts:
            return
        is_beyond_chance = self.equal_rows >= min(MOSTLY, 10 * chance) * self.later_rows
        if is_beyond_chance and (copies := self.rows.copies()).count:
            raise copies.question("each is an event of its own, set it to keep")

    def _has_clock_times(self) -> bool:
        instants = self.sample["date"]
        return 2 * instants.n_unique() > instants.len() and (instants % MINUTE_US != 0).any()
