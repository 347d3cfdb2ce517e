"""How precise a file's times are: to the day, the minute, the second or the millisecond."""

import polars as pl

from experiments.durations import COARSEST_US, DAY_US, MINUTE_US, SECOND_US

from .batches import reject
from .dates import Dates
from .errors import BadRows

_CLOCK, _SECONDS, _FRACTION = r"\d:\d\d", r"\d:\d\d:\d\d", r":\d\d[.,]\d"
_UNIX_OR_FRACTION_OF_A_DAY = r"\d{9}|^[\d.,]+[eE]|^\d+[.,]\d+$"


class Precisions:
    """Reads one column. Databases and spreadsheets pad times with zeros, so a column that has
    shown nothing but midnights holds dates, and one with only whole seconds holds seconds."""

    def __init__(self, dates: Dates) -> None:
        self._dates = dates
        self._only_midnights = self._only_seconds = True

    def read(self, cells: pl.Series, instants: pl.Series) -> pl.Series:
        """The microseconds that each time stands for, or null where it is exact."""
        clock = self._dates.to_local(instants)
        is_midnight, is_whole = clock % DAY_US == 0, instants % SECOND_US == 0
        self._only_midnights &= is_midnight.all()
        self._only_seconds &= is_whole.all()
        has_clock = cells.str.contains(_CLOCK)
        is_date = ~(has_clock | cells.str.contains(_UNIX_OR_FRACTION_OF_A_DAY))
        next_midnight = clock // DAY_US * DAY_US + DAY_US
        return pl.select(
            pl.when(is_date | self._only_midnights)
            .then(self._dates.from_local(next_midnight) - instants)
            .when(has_clock & ~cells.str.contains(_SECONDS))
            .then(MINUTE_US)
            .when(is_whole & (~cells.str.contains(_FRACTION) | self._only_seconds))
            .then(SECOND_US)
            .when(instants % 1_000 == 0)
            .then(1_000)
        ).to_series()


def read_stated(batch: pl.DataFrame, bad: BadRows) -> pl.DataFrame:
    """An export's column `precision_us`, which is empty where a time is exact."""
    cells = batch["precision_us"]
    # A program that saved the file again may have made 1000 into 1000.0.
    stated = cells.cast(pl.Float64, strict=False).cast(pl.Int64, strict=False)
    is_wrong = cells.is_not_null() & ~stated.is_between(1, COARSEST_US).fill_null(False)
    cause = "precision_us must be empty, or a number of microseconds up to a day's."
    return reject(batch.with_columns(precision_us=stated), is_wrong, bad, cause)
