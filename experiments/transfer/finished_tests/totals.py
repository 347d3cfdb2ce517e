"""Rows of totals that must not be added up: subtotals, and totals that run on from day to day."""

import re

import polars as pl

from experiments.transfer.reading.errors import BadRowsError, FileError
from experiments.transfer.reading.header import TOTAL_LABEL, simplify
from experiments.transfer.reading.labels import equals
from experiments.transfer.reading.options import Condition
from experiments.wording import quoted

from .columns import are_flags
from .rows import Rows

_SUM_LABEL = rf"(?i)^(?:{TOTAL_LABEL}|average)$"
_LIKELY_SUM_LABEL = rf"(?i)^\(?(?:{TOTAL_LABEL}|all|overall|combined|average)\b|\b(?:sub)?totals?$"
_PERIOD_NAME = re.compile(r"date|day|week|month|period|asof|snapshot|time|hour|checkpoint")
_RUNNING_NAME = re.compile(r"^cum|cumul|running|todate|sofar")

count, metric = pl.col("count"), pl.col("metric")


def without_subtotals(table: pl.DataFrame, rows: Rows) -> pl.DataFrame:
    """Leaves out rows that are labelled as sums, or not at all, and that add up the others."""
    for name in ("arm", "date", *rows.labels):
        if name in table.columns and table.height:
            table = rows.without_totals(table, _subtotals(table, name, rows))
    for name in rows.labels:
        _check_units_differ(table, name, rows)
    return table


def _asked_for(name: str, rows: Rows) -> list[str]:
    """The labels in a column that `--where` names."""
    return [
        each.value
        for each in map(Condition.parse, rows.question.where)
        if rows.table.column(each.column, "where") == rows.columns[name] and not each.is_negated
    ]


def _check_units_differ(table: pl.DataFrame, name: str, rows: Rows) -> None:
    """Asks if each label has every unit of its arm, as two metrics or two breakdowns do."""
    sizes = table.group_by("arm", name).agg(count.sum())
    arms = sizes.group_by("arm").agg(labels=pl.len(), sizes=count.n_unique())
    if not ((arms["labels"] > 1) & (arms["sizes"] == 1)).all() or _asked_for(name, rows):
        return
    # Round figures that are the same throughout were planned or rounded.
    if (table["count"] % 10 != 0).any() or table["count"].n_unique() > arms.height:
        column, label = rows.names[name], table[name][0] or ""
        raise FileError(
            f"Each value in column {quoted(column)} has the same number of units. Are they the "
            f"same units? Then choose one with --where, as in {quoted(f'{column}={label}')}. To "
            "add them up, give it each value.",
            "where",
        )


def _subtotals(table: pl.DataFrame, name: str, rows: Rows) -> pl.Series:
    cells, column = table[name], rows.names[name]
    is_free = ~equals(cells, _asked_for(name, rows))
    is_sure = cells.str.contains(_SUM_LABEL).fill_null(False)
    is_marked = cells.str.contains(_LIKELY_SUM_LABEL).fill_null(False) & is_free
    if name in ("arm", "date"):
        is_marked |= cells.is_null()
        is_sum = cells.filter(~is_marked).n_unique() > 1 and _add_up(table, is_marked, name)
        return is_marked if is_sum else is_sure
    if is_marked.any() and not is_marked.all():
        if _add_up(table, is_marked, name):
            return is_marked
        label, doubt = cells.filter(is_marked)[0], "are labelled as totals, but are not the sum of"
    elif _add_up(table, is_blank := cells.is_null() & is_free, name):
        return is_blank & (2 * is_blank.sum() < table.height)
    else:
        sizes = table.group_by(name).agg(count.sum()).sort("count", name)
        label, doubt = sizes[name][-1], "add up to exactly"
        is_largest = (cells == (label or "")).fill_null(False) & is_free
        if not (2 * is_largest.sum() < table.height and _add_up(table, is_largest, name)):
            return is_marked & False
    if rows.bad.count and not rows.question.skip_bad_rows:
        raise BadRowsError(rows.bad)
    raise FileError(
        f"The rows with {quoted(label)} in column {quoted(column)} {doubt} the others. Which rows "
        f"count? Set --where to {quoted(f'{column}={label}')} or {quoted(f'{column}!={label}')}; "
        "to add up all, give it each value.",
        "where",
    )


def _add_up(table: pl.DataFrame, is_marked: pl.Series, name: str) -> bool:
    """Whether in every arm the marked rows hold the others once, or once for each level of sums."""
    if not is_marked.any() or is_marked.all():
        return False
    marked = pl.col("marked")
    sides = {"marked": marked, "rest": ~marked}
    sums = (
        table.with_columns(marked=is_marked)
        .group_by(pl.lit(0) if name == "arm" else pl.col("arm").str.to_lowercase())
        .agg(
            pl.col(figure).filter(rows).sum().alias(f"{side}_{figure}")
            for side, rows in sides.items()
            for figure in ("count", "metric")
        )
    )
    times = sums["marked_count"] / sums["rest_count"]
    # A grand total may stand beside arms that have their own subtotals.
    levels = [1, 2, 3, 1 / 2, 1 / 3] if name == "arm" else [1, 2, 3]
    gap = (sums["marked_metric"] - times * sums["rest_metric"]).abs()
    return (times.is_in([float(each) for each in levels]) & (gap < 0.5)).all()


def segments(table: pl.DataFrame, rows: Rows, when: list[str]) -> list[str]:
    """The columns, such as device, whose few labels part an arm's rows of one time."""
    groups = table.n_unique(["arm", *when])
    return [
        name
        for name in rows.labels
        if 2 * table[name].n_unique() <= table.height
        and table.n_unique(list({"arm", name, *when})) > groups
    ]


def without_running_totals(table: pl.DataFrame, rows: Rows) -> pl.DataFrame:
    """Keeps the last of running totals. Asks if rows may be such and the question does not say."""
    if rows.question.rows == "totals" or table.is_empty():
        return table
    periods = (name for name in rows.labels if _PERIOD_NAME.search(simplify(rows.names[name])))
    when = ["date"] if rows.dates else list(periods)[:1]
    series = ["arm", *(segments(table, rows, when) if when else [])]
    if are_flags(table["metric"]):
        series.append("metric")
    ordered = table.sort("date", maintain_order=True) if rows.dates else table
    if rows.question.rows == "running-totals":
        if not rows.dates:
            ordered = table.sort("count", "metric")
        rows.dates = None
        rows.notes.append("The rows are running totals, so only the last of them count.")
        return ordered.unique(series, keep="last", maintain_order=True).with_columns(day=0)
    is_named = any(is_named_running(rows.names[role]) for role in ("count", "metric"))
    orders = [ordered, ordered.reverse()] if when and not rows.dates else [ordered]
    if any(_only_grow(each, series, bool(when), is_named) for each in orders):
        raise FileError(
            f"Column {quoted(rows.names['count'])} grows from row to row in every arm. Does each "
            "row include the ones before it? Then set --rows to running-totals. If not, set it to "
            "totals.",
            "rows",
        )
    return table


def is_named_running(column: str) -> bool:
    return bool(_RUNNING_NAME.search(simplify(column)))


def _only_grow(table: pl.DataFrame, series: list[str], is_timed: bool, is_named: bool) -> bool:
    """A few rows rise by chance, so they must also rise as steeply as a sum does.

    One step in ten may fall, as when a report is corrected.
    """
    growth = table.group_by(series).agg(
        steps=pl.len() - 1,
        rises=((count.diff() >= 0) & (metric.diff() >= 0)).sum(),
        factor=count.last() / count.first(),
    )
    steps, factor = growth["steps"], growth["factor"]
    is_long = (steps >= 4) | is_named
    is_steep = (factor >= 1.5) & (steps >= (1 if is_timed else 4))
    return (
        (10 * growth["rises"] >= 9 * steps) & (factor > 1) & (is_long | is_steep) | (steps == 0)
    ).all() and (steps > 0).any()


def check_no_arm_is_a_total(groups: pl.DataFrame, rows: Rows) -> None:
    """Among rows of single units, a few subtotals would pass for a small arm."""
    sizes = groups.group_by("arm").agg(pl.col("units").sum()).sort("arm")
    for code, units in sizes.iter_rows():
        name = rows.arms.name(code)
        if re.search(_LIKELY_SUM_LABEL, name) and 20 * units <= sizes["units"].max():
            condition = quoted(f"{rows.names['arm']}!={name}")
            raise FileError(
                f"Is {quoted(name)} an arm? It looks like the sum of other rows. To leave it out, "
                f"set --where to {condition}. To keep it, set --rows to units.",
                "where",
            )
