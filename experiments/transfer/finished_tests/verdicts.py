"""A finished test's file, as the results that the platform gives for its own experiments."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from experiments.metrics.kinds import KINDS, kind_of
from experiments.stats.aggregates.moments import ARM, COUNT, KEYS, PERIOD, Y_SIZE, YY, Moments, Y
from experiments.stats.aggregates.outcomes import mean_outcomes, plain_figures
from experiments.stats.estimation.sample_ratio import find_mismatch
from experiments.stats.results import HealthProblem, MetricSummary, Observed, Results, Verdict
from experiments.stats.summary.single_look import single_look
from experiments.transfer.reading.errors import BadRows, BadRowsError, FileError
from experiments.transfer.reading.labels import fold
from experiments.transfer.reading.options import Question, Reading
from experiments.transfer.reading.table import Table, open_table
from experiments.wording import listed, plural, quoted

from . import extremes, shapes
from .rows import Rows
from .totals import check_no_arm_is_a_total

MAX_DAYS = 3_660
_CONTROL_NAME = re.compile(
    r"(?<![a-z])(control|ctrl|baseline|original|holdout|default|kontrolle|contrôle)(?![a-z])"
    r"|^(off|old|current)$"
)


@dataclass(frozen=True)
class Analysis:
    """`notes` say how the file was read, and `skipped` what was left out."""

    results: Results
    notes: tuple[str, ...]
    skipped: BadRows


def analyze(path: Path, question: Question, reading: Reading | None = None) -> Analysis:
    with open_table(path, reading or Reading(), question.named_columns()) as table:
        return analyze_table(table, question)


def analyze_table(table: Table, question: Question) -> Analysis:
    rows = Rows(table, question)
    question = rows.question
    shape = shapes.of_events if question.unit else shapes.of_units
    sums = (shapes.of_totals if question.count else shape)(rows)
    if sums.groups.is_empty() and not (rows.bad.count and question.count):
        raise rows.nothing_left()
    if rows.bad.count and not question.skip_bad_rows:
        raise BadRowsError(rows.bad)
    if question.event and not sums.groups["total"].sum():
        raise FileError(
            f"Column {quoted(rows.names['metric'])} never holds {quoted(question.event)}. "
            "Check --event.",
            "event",
        )
    codes = _order_arms(rows, sums.groups["arm"].unique().to_list())
    if not (question.rows or question.unit or question.count):
        check_no_arm_is_a_total(sums.groups, rows)
    # A fixed order of addition gives the same last digits on every run.
    groups = sums.groups.with_columns(
        pl.col("arm").replace_strict(codes, list(range(len(codes)))),
        pl.col("day").rank("dense") - 1,
    ).sort("day", "arm", "total", "units")
    results = _results(groups, [rows.arms.name(code) for code in codes], sums.kind, rows)
    return Analysis(results, _notes(rows, codes, results), rows.bad)


def _order_arms(rows: Rows, codes: list[int]) -> list[int]:
    """The control first, then by name, with 2 before 10."""
    names = {code: fold(rows.arms.name(code)) for code in codes}
    codes.sort(key=lambda code: re.sub(r"\d+", lambda digits: digits[0].zfill(20), names[code]))
    if len(codes) < 2:
        raise FileError(
            f"A comparison needs two arms, and column {quoted(rows.names['arm'])} has "
            f"{listed(map(rows.arms.name, codes)) or 'none'}. Check --arm.",
            "arm",
        )
    if wanted := rows.question.control:
        controls = [code for code in codes if names[code] == fold(wanted)]
        if not controls:
            raise FileError(
                f"There is no arm {quoted(wanted)}. Set --control to one of "
                f"{listed(map(rows.arms.name, codes))}.",
                "control",
            )
    else:
        named = (code for code in codes if _CONTROL_NAME.search(names[code]))
        controls = sorted(named, key=lambda code: len(names[code])) or codes
    return sorted(codes, key=lambda code: code != controls[0])


def _results(groups: pl.DataFrame, keys: list[str], kind: str, rows: Rows) -> Results:
    question, shape = rows.question, (groups["day"].n_unique(), len(keys))
    if shape[0] > MAX_DAYS:
        raise FileError(
            f"The dates span over {MAX_DAYS:,} days. Check --date, or set --no-date.", "date"
        )
    moments = _moments(groups)
    screened = extremes.screen_file(moments, KINDS[kind], question)
    cells = mean_outcomes(screened.apply(moments), shape).cells
    if question.count and KINDS[kind].is_rate:
        cells = replace(cells, nonzero=cells.total)
    figures = plain_figures(screened.as_ruled(moments), len(keys))
    arms = [
        Observed(
            key=key,
            name=f"{rows.names['arm']} {key}" if key.isdecimal() else key,
            units=units,
            total=total,
            mean=mean,
        )
        for key, (units, total, mean) in zip(keys, figures, strict=True)
    ]
    results = single_look(
        cells,
        arms,
        np.random.default_rng(0),
        higher_is_better=not question.lower_is_better,
        alpha=question.alpha,
    )
    name = question.event or rows.names["metric"]
    capped_units = screened.capped_units(moments)
    metric = MetricSummary(
        key=name,
        name=name,
        kind=kind,
        higher_is_better=not question.lower_is_better,
        cap=screened.caps[Y] if capped_units else None,
        capped_units=capped_units,
        left_out_units=screened.left_out_units(moments),
    )
    results = replace(results, metric=metric, days=float(shape[0]) if rows.dates else 0.0)
    results = extremes.with_values_check(results, screened, cells, question)
    return _with_split_check(results, question.split)


def _moments(groups: pl.DataFrame) -> Moments:
    units, total, spread = (groups[name].to_numpy() for name in ("units", "total", "spread"))
    keys = np.zeros((len(KEYS), len(units)), np.int64)
    origins, sums = np.zeros((2, len(units))), np.zeros((6, len(units)))
    keys[PERIOD], keys[ARM] = groups["day"].to_numpy(), groups["arm"].to_numpy()
    keys[Y_SIZE] = groups["size"].to_numpy() if "size" in groups.columns else total != 0
    origins[Y] = np.trunc(total / units)
    sums[COUNT], sums[Y] = units, total - units * origins[Y]
    sums[YY] = spread + sums[Y] ** 2 / units
    return Moments(keys, origins, sums)


def _with_split_check(results: Results, split: str | None) -> Results:
    """Only a stated split can be broken for certain, so only that withholds the verdict."""
    shares = _shares(split, results) if split else [1.0] * len(results.arms)
    mismatch = find_mismatch([[arm.units for arm in results.arms]], [shares])
    if mismatch is None:
        return results
    text = (
        f"{results.arms[mismatch.arm].name} has {mismatch.units:,} units, where "
        f"{'the planned' if split else 'an even'} split gives about {mismatch.expected:,.0f}. "
    )
    if split:
        text += "Units were lost or misassigned, which can bias the result either way."
        verdict = Verdict("inconclusive", None, "No verdict: the arms' sizes are not as planned.")
        results = replace(results, verdict=verdict)
    else:
        text += "If it was meant to be even, distrust the result. If not, state it with --split."
    problem = HealthProblem(
        check="sample_ratio", title="The split is uneven", text=text, serious=bool(split)
    )
    return replace(results, health=(problem, *results.health))


def _shares(split: str, results: Results) -> list[float]:
    pairs = re.findall(r"([^,=]+)=\s*(\d{1,12}(?:\.\d+)?)%?\s*(?:,|$)", split)
    given = {fold(name): float(share) for name, share in pairs}
    shares = [given.get(fold(arm.key), 0.0) for arm in results.arms]
    if not all(shares):
        example = ",".join(f"{arm.key}=1" for arm in results.arms)
        raise FileError(
            f"--split needs a share above zero for each arm, as in {quoted(example)}.", "split"
        )
    return shares


def _notes(rows: Rows, codes: list[int], results: Results) -> tuple[str, ...]:
    question, metric = rows.question, results.metric
    assert metric is not None
    if question.count:
        notes = ["Each row is read as the totals of many units."]
    elif question.rows == "running-totals":
        notes = ["The rows are running totals, so only each unit's last counts."]
    elif question.unit:
        column = quoted(rows.names["unit"])
        notes = [f"Rows are events of the units in {column}: {kind_of(metric).file_note}."]
    else:
        notes = ["Each row is read as one unit."]
    if not question.control:
        notes.append(f"{quoted(results.arms[0].key)} is the control; --control names another.")
    if rows.dates:
        notes.append(
            f"Arms are compared within each of {plural(int(results.days), 'day')} in column "
            f"{rows.dates.column}."
        )
    for spellings in map(rows.arms.spellings, codes):
        if len(spellings) > 1:
            notes.append(f"{listed(spellings)} are read as one arm.")
    if rows.blanks:
        fate = "left out" if question.blank == "skip" else "counted as zero"
        notes.append(f"Empty outcomes are {fate}: {plural(rows.blanks, 'row')}.")
    if metric.left_out_units:
        notes.append(f"Extreme values are left out: {plural(metric.left_out_units, 'unit')}.")
    if metric.capped_units > metric.left_out_units:
        notes.append(
            f"Outliers are capped at {metric.cap:,g} in the comparison: "
            f"{plural(metric.capped_units, 'unit')}. --no-cap leaves them as they are."
        )
    if rows.bad.count:
        notes.append(f"Left out {plural(rows.bad.count, 'bad row')}.")
    return (*notes, *rows.notes, *rows.table.notes())
