"""The three shapes of file, each reduced to sums for each day and arm.

Sums have the columns `day`, `arm`, `units`, `total`, `spread` (the sum of squares about the mean),
and `size`: the power of two that the outcomes lie under, which lets outliers be capped later.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import polars as pl

from experiments.metrics.kinds import DEFAULT_KIND, KINDS, kind_of
from experiments.stats.aggregates.moments import size_of
from experiments.transfer.reading.batches import reject
from experiments.transfer.reading.errors import FileError
from experiments.wording import quoted

from .columns import are_flags, is_opposite
from .doubles import CopyWatch, each_unit_once
from .rows import Rows
from .running import GrowthWatch, only_last_totals
from .totals import segments, without_running_totals, without_subtotals

MAX_LOG_ROWS = 50_000_000
MAX_TOTALS_ROWS = 1_000_000
COLLAPSE_FROM = 20_000
_PARTITIONS = 32

metric, arm, day, line = pl.col("metric"), pl.col("arm"), pl.col("day"), pl.col("line")


@dataclass(frozen=True)
class Sums:
    groups: pl.DataFrame
    kind: str


def of_units(rows: Rows) -> Sums:
    """A row a unit."""
    kind, parts, zeros, flags = rows.question.kind, [], 0, True
    for batch in map(rows.typed, map(_collapsed, each_unit_once(rows))):
        zeros += int((batch["metric"] == 0).sum())
        flags = flags and are_flags(batch["metric"])
        outcome = metric.fill_null(0)
        if kind and KINDS[kind].is_rate:
            outcome = outcome != 0
        parts.append(_sum_up(batch.with_columns(outcome)))
    groups = _stack(parts, rows)
    _check_blanks(rows, zeros, flags, int(groups["units"].sum()))
    return Sums(groups, kind or _likely_kind(flags))


def of_events(rows: Rows) -> Sums:
    """Any number of rows a unit. A unit belongs to the day of its first row with an arm.

    Ids are held as 64-bit hashes: among ten million, two collide in three files of a million.
    """
    partitions: list[list[pl.DataFrame]] = [[] for _ in range(_PARTITIONS)]
    flags, count, watch = True, 0, CopyWatch(rows)
    for batch in watch.over(map(rows.typed, rows.texts())):
        if (count := count + batch.height) > MAX_LOG_ROWS:
            raise FileError(f"The event log is over the limit of {MAX_LOG_ROWS:,} rows.")
        flags = flags and are_flags(batch["metric"])
        unit = pl.col("unit").hash()
        kept = line, arm, day, metric, unit, pl.col("^date$")
        batch = batch.select(*kept, part=(unit % _PARTITIONS).cast(pl.UInt8))
        for (part,), frame in batch.partition_by("part", as_dict=True, include_key=False).items():
            partitions[part].append(frame)
    kind = rows.question.kind or _likely_kind(flags)
    growth = GrowthWatch(rows)
    groups = _stack(map(_sum_up, _units(partitions, kind, rows, watch, growth)), rows)
    growth.check()
    if not (KINDS[kind].is_rate or rows.question.rows == "running-totals"):
        watch.check(KINDS[kind].needs_value)
    return Sums(groups, kind)


def _likely_kind(flags: bool) -> str:
    """For a file that is not told its kind. `flags` is whether every outcome is 0 or 1."""
    return DEFAULT_KIND if flags else next(name for name in KINDS if KINDS[name].needs_value)


def _units(
    partitions: list[list[pl.DataFrame]],
    kind: str,
    rows: Rows,
    watch: CopyWatch,
    growth: GrowthWatch,
) -> Iterator[pl.DataFrame]:
    while partitions:
        if not (frames := partitions.pop()):
            continue
        events = pl.concat(frames).with_columns(exposed=pl.when(arm.is_not_null()).then(day))
        if not KINDS[kind].needs_value:
            events = events.with_columns((metric != 0).cast(pl.UInt32))
        elif rows.question.rows == "running-totals":
            events = only_last_totals(events)
        elif not (rows.question.rows or rows.question.event):
            growth.count(events)
        units = events.group_by("unit").agg(
            arm.min(), metric.sum(), day=pl.col("exposed").min(), other=arm.max(), rows=pl.len()
        )
        watch.later_rows += int((units["rows"].filter(units["metric"] != 0) - 1).sum())
        sound = (arm == pl.col("other")).fill_null(False)
        if (faulty := units.filter(~sound)).height:
            _report_units(events.join(faulty.select("unit"), on="unit"), rows)
            units = units.filter(sound)
        yield units.with_columns(metric > 0) if KINDS[kind].is_rate else units


def _report_units(events: pl.DataFrame, rows: Rows) -> None:
    first = pl.col("arm", "line").filter(arm.is_not_null()).first().over("unit")
    events = events.sort("line").with_columns(first.name.prefix("first_"))

    def cause(row: dict) -> str:
        if row["arm"] is None:
            return "no row gives this unit an arm."
        here, there = (quoted(rows.arms.name(row[name])) for name in ("arm", "first_arm"))
        return f"this unit is in two arms: {here} here, and {there} on line {row['first_line']}."

    faulty = events["first_arm"].is_null() | (events["arm"] != events["first_arm"])
    reject(events, faulty, rows.bad, cause)


def of_totals(rows: Rows) -> Sums:
    """A row for each arm, or for each day and arm."""
    parts, count = [], 0
    for batch in map(rows.with_figures, rows.texts()):
        if (count := count + batch.height) > MAX_TOTALS_ROWS:
            raise FileError(
                f"Totals are limited to {MAX_TOTALS_ROWS:,} rows. Check --count.", "count"
            )
        parts.append(batch)
    table, bad = _stack(parts, rows), rows.bad
    if not rows.question.copies and (copies := rows.copies()).count:
        raise copies.question("they are totals of other units, set it to keep")
    if is_opposite(rows.names["count"], rows.names["metric"]):
        rows.notes.append(
            f"Units are {quoted(rows.names['metric'])} plus {quoted(rows.names['count'])}."
        )
        table = table.with_columns(pl.col("count") + metric.fill_null(0))
    table = rows.with_arms_and_days(without_subtotals(table, rows))
    _check_blanks(rows, int((table["metric"] == 0).sum()), False, table.height)
    table = table.with_columns(metric.fill_null(0), units="count")
    cause = f"column {quoted(rows.names['count'])} needs a number of units, zero or more."
    table = reject(table, ~(table["units"] >= 0).fill_null(False), bad, cause)
    units = pl.col("units")
    table = without_running_totals(table, rows)
    if any(_is_frequency_table(table, each) for each in ([], segments(table, rows, ["day"]))):
        rows.notes.append("Each arm has a row for 0 and a row for 1, read as counts of each.")
        table = table.with_columns(metric * units)

    if rows.question.sd:
        faulty = ((units > 1) & ~(pl.col("sd") >= 0).fill_null(False)) | (
            (units == 0) & (metric != 0)
        )
        cause = "a total needs units, and a standard deviation of zero or more."
        table = reject(table, table.select(faulty).to_series(), bad, cause)
        spread = pl.col("sd").fill_null(0) ** 2 * (units - 1)
    else:
        table = _conversions(table, rows)
        spread = metric * (1 - metric / units)
    groups = table.filter(units > 0).select(day, arm, units, total=metric, spread=spread)
    return Sums(groups, _likely_kind(flags=not rows.question.sd))


def _conversions(table: pl.DataFrame, rows: Rows) -> pl.DataFrame:
    is_amount = (table["metric"] % 1 != 0) | (table["metric"] < 0)
    summed = rows.question.kind and kind_of(rows.question).needs_value
    if is_amount.sum() * 2 > table.height or summed or rows.numbers.currencies:
        raise FileError(
            f"Column {quoted(rows.names['metric'])} holds amounts or rates, not numbers of "
            "conversions. Give each row's conversions; or, for totals of an amount, name the "
            "column of standard deviations with --sd.",
            "sd",
        )
    cause = "{metric:,g} is not a number of conversions."
    table = reject(table, is_amount, rows.bad, cause.format_map)
    cause = (
        "{metric:,.0f} conversions from {units:,.0f} units. "
        "Correct it, or use --sd if this is the total of an amount."
    )
    return reject(table, table["metric"] > table["units"], rows.bad, cause.format_map)


def _is_frequency_table(table: pl.DataFrame, labels: list[str]) -> bool:
    """Whether rows are (arm, 0 or 1, how many), as SQL's GROUP BY arm, converted gives."""
    cells = table.group_by(day, arm, *labels).agg(metric.sum(), rows=pl.len())
    pairs = (cells["rows"] == 2) & (cells["metric"] == 1)
    fits = pairs | (cells["rows"] == 1)
    return are_flags(table["metric"]) and fits.all() and 2 * pairs.sum() >= cells.height > 0


def _collapsed(batch: pl.DataFrame) -> pl.DataFrame:
    """A large batch of mostly equal rows as its distinct ones, each with its `repeats`."""
    if batch.height < COLLAPSE_FROM or batch.head(2_000).drop("line").n_unique() > 1_000:
        return batch
    # One hash groups faster than several texts.
    keys = batch.drop("line").hash_rows().to_frame("key").with_row_index()
    firsts = keys.group_by("key").agg(pl.col("index").min(), repeats=pl.len()).sort("index")
    return batch[firsts["index"]].with_columns(firsts["repeats"])


def _sum_up(units: pl.DataFrame) -> pl.DataFrame:
    values = units["metric"].cast(pl.Float64)
    # Squares are taken about a typical value, so that values near 1e9 keep their variance.
    gap = pl.lit(values) - (values.head(999).quantile(0.5, "lower") or 0)
    repeats = pl.col("repeats").cast(pl.Float64) if "repeats" in units.columns else pl.lit(1.0)
    # One whole number groups about twice as fast as three.
    key = (day.cast(pl.Int64) * 256 + arm) * 8192 + (pl.Series(size_of(values.to_numpy())) + 4096)
    terms = {"units": pl.lit(1), "total": pl.lit(values), "gap": gap, "squares": gap * gap}
    sums = (
        units.lazy()
        .select(key=key, **{name: repeats * term for name, term in terms.items()})
        .group_by("key")
        .sum()
    )
    key = pl.col("key")
    return sums.select(
        "units",
        "total",
        day=key // (256 * 8192),
        arm=key // 8192 % 256,
        size=key % 8192 - 4096,
        spread=(pl.col("squares") - pl.col("gap") ** 2 / pl.col("units")).clip(0),
    ).collect()


def _stack(parts: Iterable[pl.DataFrame], rows: Rows) -> pl.DataFrame:
    if frames := list(parts):
        return pl.concat(frames)
    raise rows.nothing_left()


def _check_blanks(rows: Rows, zeros: int, flags: bool, count: int) -> None:
    """Blanks stand for zero in a column that writes no zeros, and has only ticks or is sparse."""
    if (
        rows.blanks
        and not rows.question.blank
        and (zeros or not (flags or 2 * rows.blanks > count))
    ):
        raise FileError(
            f"Column {quoted(rows.names['metric'])} has no number on line {rows.first_blank}"
            + (f" and {rows.blanks - 1:,} more" if rows.blanks > 1 else "")
            + ". Set --blank to zero if that means none, or to skip if it means unknown.",
            "blank",
        )
