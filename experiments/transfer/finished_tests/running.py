"""Running totals in a log: each row of a unit includes the ones before, so only the last counts."""

from collections import Counter

import polars as pl

from experiments.transfer.reading.errors import FileError
from experiments.wording import quoted

from .rows import Rows
from .totals import is_named_running

ENOUGH_STEPS = 5_000
FEWEST_STEPS = 10  # so many amounts all rise by chance in one file of a thousand, at most

metric = pl.col("metric")


def _in_order(events: pl.DataFrame) -> pl.DataFrame:
    order = [name for name in ("unit", "date", "line") if name in events.columns]
    return events.drop_nulls("metric").sort(order)


def only_last_totals(events: pl.DataFrame) -> pl.DataFrame:
    """Other rows stay, with no amount, as they may give the arm or the first day."""
    order = ["date", metric.abs()] if "date" in events.columns else [metric.abs()]
    ordered = events.sort(metric.is_not_null(), *order)
    return ordered.with_columns(pl.when(pl.col("unit").is_last_distinct()).then(metric))


class GrowthWatch:
    """From one row of a unit to its next, amounts fall as often as they rise. Totals do not."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self.steps: Counter[str] = Counter()

    def count(self, events: pl.DataFrame) -> None:
        if self.steps.total() >= ENOUGH_STEPS:
            return
        pairs = _in_order(events).with_columns(before=metric.shift())
        pairs = pairs.filter(pl.col("unit") == pl.col("unit").shift())
        before = pl.col("before")
        kinds = {
            "rises": (metric > before) & (before != 0),
            "falls": (metric < before) & (metric != 0),
            "starts": (metric > before) & (before == 0),
            "stops": (metric < before) & (metric == 0),
            "stays": (metric == before) & (before != 0),
            "waits": (metric == before) & (before == 0),
        }
        sums = pairs.select(**{name: is_kind.sum() for name, is_kind in kinds.items()})
        self.steps.update(sums.row(0, named=True))

    def check(self) -> None:
        steps, column = self.steps, self.rows.names["metric"]
        fewest = 1 if is_named_running(column) else FEWEST_STEPS
        # A log too has a row of 0 before a purchase, but does not then repeat its amount.
        are_carried = min(steps["waits"], steps["stays"]) >= fewest

        def only_grow(rises: int, starts: int, falls: int) -> bool:
            return rises + starts * are_carried >= max(fewest, 10 * falls)

        forward = only_grow(steps["rises"], steps["starts"], steps["falls"] + steps["stops"])
        backward = only_grow(steps["falls"], steps["stops"], steps["rises"] + steps["starts"])
        if forward or (backward and not self.rows.dates):
            raise FileError(
                f"Column {quoted(column)} only grows over each unit's rows. Does a row include the "
                "ones before it? Then set --rows to running-totals. To add the rows up, set it to "
                "totals.",
                "rows",
            )
