"""`manyarm analyze`. It needs no Django, whose start-up would be half of a small file's time."""

import json
import shlex
import sys
import textwrap
from argparse import ArgumentParser
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

from experiments.metrics.kinds import is_rate
from experiments.stats.results import ArmResult
from experiments.transfer.reading.errors import FileError
from experiments.transfer.reading.options import Question, Reading, flag
from experiments.transfer.reading.table import open_table
from experiments.wording import listed, printable

from .columns import Columns
from .verdicts import Analysis, analyze_table

HELP = "Analyses a finished test's CSV, xlsx or Parquet file. Needs no server or database."

WIDEST_NAME, LONGEST_SENTENCE = 40, 200


def main(arguments: Sequence[str]) -> None:
    parser = ArgumentParser("manyarm analyze", description=HELP)
    add_arguments(parser)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        print(report(vars(parser.parse_intermixed_args(arguments))))
    except FileError as error:
        sys.exit(f"manyarm analyze: {error}")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file", type=Path, nargs="+", help="Or one for each arm, or - for the standard input."
    )
    parser.add_argument("--json", action="store_true", help="Print the results object.")
    Question.add_arguments(parser)
    Reading.add_arguments(parser)


def report(options: Mapping[str, Any]) -> str:
    question = Question.pick(options)
    with open_table(options["file"], Reading.pick(options), question.named_columns()) as table:
        if not (question.arm and question.metric):
            likely = Columns(table, question.arm, question.metric)
            if not question.metric or likely.arm is None or likely.arm != table.part_column:
                raise FileError(_suggestion(likely, options), "metric" if question.arm else "arm")
            question = replace(question, arm=table.names[likely.arm])
        analysis = analyze_table(table, question)
    if options["json"]:
        extras = {"notes": analysis.notes, "skipped": asdict(analysis.skipped)}
        return json.dumps(asdict(analysis.results) | extras, indent=2)
    return "\n".join(map(printable, _lines(analysis)))


def _suggestion(likely: Columns, options: Mapping[str, Any]) -> str:
    """The file's columns, and the command that most likely fits it."""
    names = likely.table.names[:100]
    width = max(map(len, names))
    lines = ["Name the columns with --arm and --metric. The file has:", ""]
    for at, name in enumerate(names):
        examples = likely.cells(at).drop_nulls().unique(maintain_order=True).head(4)
        lines.append(f"  {name:{width}}  {listed(examples, 3)}")
    given = {
        each.name: options[each.name]
        for each in (*fields(Question), *fields(Reading))
        if options.get(each.name) not in (None, each.default, [])
    }
    guessed = likely.likely_options()
    if given.keys() & {"unit", "count", "rows"}:
        guessed = {name: guessed[name] for name in guessed.keys() - {"unit", "count"}}
    words = ["manyarm", "analyze", *map(str, options["file"])]
    for name, values in ({"arm": "COLUMN", "metric": "COLUMN"} | guessed | given).items():
        for value in values if isinstance(values, list | tuple) else [values]:
            if str(value).startswith("-"):
                words.append(f"{flag(name)}={value}")
            else:
                words += [flag(name)] if value is True else [flag(name), str(value)]
    lines += ["", "This most likely fits:", "", f"  {shlex.join(words)}"]
    return "\n".join(map(printable, lines))


def _lines(analysis: Analysis) -> list[str]:
    results = analysis.results
    table = [
        ["Arm", "Units", "Total", "Mean", "Difference", "Interval", "Lift", "p", "Chance best"],
        *(line for arm in results.arms for line in _wrapped(_row(arm, is_rate(results.metric)))),
    ]
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    return [
        *textwrap.wrap(results.verdict.text, LONGEST_SENTENCE),
        *(f"{problem.title}: {problem.text}" for problem in results.health),
        "",
        *("  ".join([name.ljust(first), *map(str.rjust, row, widths)]) for name, *row in table),
        "",
        *analysis.notes,
        *analysis.skipped.describe_rows().splitlines(),
        *["P-values and intervals allow for the number of arms."] * (len(results.arms) > 2),
    ]


def _wrapped(row: list[str]) -> list[list[str]]:
    """A long name runs on below, where it cannot widen every line."""
    first, *rest = textwrap.wrap(row[0], WIDEST_NAME) or [""]
    return [[first, *row[1:]], *([part, *[""] * len(row[1:])] for part in rest)]


def _row(arm: ArmResult, as_rate: bool) -> list[str]:
    def shown(value: float | None, form: str) -> str:
        return "" if value is None else format(value, form)

    return [
        printable(arm.name),
        f"{arm.units:,}",
        f"{arm.total:,.12g}",
        shown(arm.mean, ".3%" if as_rate else ",.7g"),
        shown(arm.difference, "+.6f" if as_rate else "+,.6g"),
        " to ".join(shown(end, "+.6f" if as_rate else "+,.4g") for end in arm.lift_interval or ()),
        shown(arm.relative_lift, "+.1%"),
        shown(arm.p_value, ".2g"),
        f"{arm.chance_best:.1%}",
    ]
