"""Dates and times as people write them, as instants in UTC."""

import polars as pl

from experiments.durations import DAY_US, HOUR_US
from experiments.wording import quoted

from .batches import by_distinct, reject
from .errors import BadRows, FileError
from .table import Table

_SERIAL_OF_1970 = 25_569
_YEAR_2200_US = 7_258_118_400_000_000
_ZONES = ("Z", " UTC", "%#z")
_ISO_FORMATS = ["%Y-%m-%d"] + [
    f"%Y-%m-%d{gap}%H:%M:%S{fraction}{zone}"
    for fraction in ("", "%.f")
    for zone in ("", *_ZONES)
    for gap in " T"
]
_DATE_AND_TIME = (
    r"^(?<date>.*?)(?:(?:t|,? +(?:at )?)(?<hour>\d\d?):(?<minute>\d\d)"
    r"(?::(?<second>\d\d)(?:[.,](?<fraction>\d+))?)? *(?:(?<half>[ap])\.?m\.?)? *"
    r"(?<zone>z|(?:utc|gmt)?(?:(?<sign>[-+])(?<hours>\d\d?):?(?<minutes>\d\d)?)?))?$"
)


class Dates:
    """Reads one column. A date like 03/04/2027 is read by the dates that fit only one order."""

    def __init__(self, table: Table, position: int, *, day_numbers: bool = False) -> None:
        """With `day_numbers`, 1, 2, 3 are days too, as where only their order matters."""
        self.table, self.position, self.day_numbers = table, position, day_numbers
        self.order = table.reading.date_order
        self.zone = table.reading.timezone
        self.column = quoted(table.names[position])

    def read(self, batch: pl.DataFrame, name: str, bad: BadRows) -> pl.DataFrame:
        """The batch with column `name` as microseconds since 1970, less the unreadable rows."""
        cells = batch[name]
        repetitive = cells.head(1_000).n_unique() < 500
        instants = by_distinct(cells, self._instants) if repetitive else self._instants(cells)
        batch = reject(
            batch.with_columns(instant=instants),
            instants.is_null(),
            bad,
            lambda row: self._cause(row[name]),
        )
        return batch.drop(name).rename({"instant": name})

    def days(self, instants: pl.Series) -> pl.Series:
        """Each instant's day in the file's zone."""
        return (self.to_local(instants) // DAY_US).cast(pl.Int32)

    def to_local(self, instants: pl.Series) -> pl.Series:
        """What the clocks of the file's zone then showed, as microseconds since 1970."""
        if self.zone == "UTC":
            return instants
        local = instants.cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(self.zone)
        return local.dt.replace_time_zone(None).cast(pl.Int64)

    def _cause(self, text: str | None) -> str:
        if text is None:
            return f"column {self.column} has no date."
        order = f" ({self.order})" if self.order else ""
        return f"{quoted(text)} in column {self.column} is not a date{order} in {self.zone}."

    def _instants(self, cells: pl.Series) -> pl.Series:
        instants = self._read_iso(cells)
        if instants is None:
            readings = _readings(cells)
            if not self.order and readings["day-first"].ne_missing(readings["month-first"]).any():
                self.order = self._find_order()
            clock = readings[self.order or "day-first"] + readings["time"]
            instants = (clock - readings["offset"]).fill_null(self.from_local(clock))
            instants = instants.fill_null(self._read_numeric(cells))
        earliest = -DAY_US * (_SERIAL_OF_1970 + 1) if self.day_numbers else 0
        return pl.select(
            pl.when(instants.is_between(earliest, _YEAR_2200_US)).then(instants)
        ).to_series()

    def _read_iso(self, cells: pl.Series) -> pl.Series | None:
        """The quick way, for a batch that is all in one ISO 8601 form."""
        if not cells.head(1).str.contains(r"^\d{4}-").all(ignore_nulls=False):
            return None
        for form in _ISO_FORMATS:
            if cells.head(20).str.to_datetime(form, strict=False).has_nulls():
                continue
            clock = cells.str.to_datetime(form, time_unit="us", strict=False, cache=False)
            if clock.null_count() == cells.null_count():
                clock = clock.cast(pl.Int64)
                return clock if form.endswith(_ZONES) else self.from_local(clock)
        return None

    def _read_numeric(self, cells: pl.Series) -> pl.Series:
        """Spreadsheet serial numbers, and Unix time in seconds, milli- or microseconds."""
        number = cells.str.replace(",", ".").cast(pl.Float64, strict=False)
        is_serial = number.is_between(0 if self.day_numbers else 30_000, 80_000)
        serial_ms = ((number - _SERIAL_OF_1970) * (DAY_US / 1_000)).round()
        clock = pl.select(pl.when(is_serial).then(serial_ms * 1_000).cast(pl.Int64)).to_series()
        unix = (
            pl.when(number.is_between(5e14 / scale, 5e15 / scale)).then((number * scale).round())
            for scale in (1e6, 1e3, 1)
        )
        return (
            pl.select(pl.coalesce(unix).cast(pl.Int64))
            .to_series()
            .fill_null(self.from_local(clock))
        )

    def from_local(self, clock: pl.Series) -> pl.Series:
        if self.zone == "UTC":
            return clock
        local = clock.cast(pl.Datetime("us")).dt
        # Where clocks skip midnight, as in Santiago, the day starts an hour on.
        later = (clock + HOUR_US).cast(pl.Datetime("us")).dt
        first, second = (
            each.replace_time_zone(self.zone, ambiguous="earliest", non_existent="null")
            for each in (local, later)
        )
        return first.fill_null(second).cast(pl.Int64)

    def _find_order(self) -> str:
        doubt = ""
        for batch in self.table.batches({"date": self.position}, BadRows()):
            readings = _readings(batch["date"])
            day_first, month_first = readings["day-first"], readings["month-first"]
            if lead := month_first.null_count() - day_first.null_count():
                return "day-first" if lead > 0 else "month-first"
            if not doubt and (rows := batch.filter(day_first != month_first)).height:
                doubt = f", such as {quoted(rows['date'][0])} on line {rows['line'][0]},"
        raise FileError(
            f"The dates in column {self.column}{doubt} could start with the day or the month. "
            "Set --date-order to day-first or month-first.",
            "date_order",
        )


def looks_like_dates(cells: pl.Series) -> bool:
    """Whether most cells are written dates, serial numbers of recent years or Unix times."""
    number = cells.cast(pl.Float64, strict=False)
    readings = _readings(cells)
    written = readings["day-first"].is_not_null() | readings["month-first"].is_not_null()
    numeric = number.is_between(36_000, 60_000) | (number > 5e8)
    return 2 * (written | numeric).sum() > cells.len()


def _readings(cells: pl.Series) -> pl.DataFrame:
    """Microseconds: the date read `day-first` and `month-first`, the `time` and any `offset`."""
    text = cells.str.normalize("NFKC").str.to_lowercase()
    parts = text.str.extract_groups(_DATE_AND_TIME).struct.unnest()

    def part(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64, strict=False).fill_null(0)

    hour = (
        pl.when(pl.col("half").is_null())
        .then(part("hour"))
        .otherwise(part("hour") % 12 + 12 * (pl.col("half") == "p"))
    )
    fraction = pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64, strict=False)
    offset = (part("hours") * 60 + part("minutes")) * 60_000_000
    return parts.select(
        by_distinct(parts["date"], lambda dates: _midnights(dates, "%d %m %Y")).alias("day-first"),
        by_distinct(parts["date"], lambda dates: _midnights(dates, "%m %d %Y")).alias(
            "month-first"
        ),
        time=pl.when(hour < 24, part("minute") < 60, part("second") <= 60).then(
            ((hour * 60 + part("minute")) * 60 + part("second")) * 1_000_000 + fraction.fill_null(0)
        ),
        offset=pl.when(pl.col("zone") != "").then(
            pl.when(pl.col("sign") == "-").then(-offset).otherwise(offset)
        ),
    )


def _midnights(dates: pl.Series, short_form: str) -> pl.Series:
    words = (
        dates.str.replace(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*", "")
        .str.replace(r"^(\d\d?\.\d\d?\.\d{2,4})$", "${1} dotted")
        .str.replace(r"(\d)(?:st|nd|rd|th)\b", "${1}")
        .str.replace(r"\bsept\b", "sep")
        .str.replace(r"^(\d{4})(\d\d)(\d\d)$", "${1} ${2} ${3}")
        .str.replace_all(r"[\s,./年月日-]+", " ")
        .str.strip_chars()
        .str.replace(r"^(\d\d? \w+|[a-z]+ \d\d?) (\d\d)\b", "${1} 20${2}")
    )
    # No country puts the month first between dots.
    forms = {
        "%Y %m %d": r"^\d{4} ",
        "%Y %B %d": r"^\d{4} ",
        "%d %m %Y dotted": r" \d{4} dotted$",
        short_form: r" \d{4}$",
        "%d %B %Y": r" \d{4}$",
        "%B %d %Y": r" \d{4}$",
    }
    days = (
        pl.when(words.str.contains(shape)).then(words.str.to_date(form, strict=False))
        for form, shape in forms.items()
    )
    return pl.select(pl.coalesce(days).cast(pl.Int64) * DAY_US).to_series()
