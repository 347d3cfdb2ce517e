"""`manyarm analyze`. It needs no Django, whose start-up would be half of a small file's time."""

import json
import sys
from argparse import ArgumentParser
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from experiments.metrics.kinds import is_rate
from experiments.stats.results import ArmResult
from experiments.transfer.reading.errors import FileError
from experiments.transfer.reading.options import Question, Reading
from experiments.wording import printable

from .verdicts import Analysis, analyze

HELP = "Analyses a finished test's CSV, TSV, gzip or xlsx file. Needs no server or database."


def main(arguments: Sequence[str]) -> None:
    parser = ArgumentParser("manyarm analyze", description=HELP)
    add_arguments(parser)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        print(report(vars(parser.parse_args(arguments))))
    except FileError as error:
        sys.exit(f"manyarm analyze: {error}")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path)
    parser.add_argument("--json", action="store_true", help="Print the results object.")
    Question.add_arguments(parser)
    Reading.add_arguments(parser)


def report(options: Mapping[str, Any]) -> str:
    analysis = analyze(options["file"], Question.pick(options), Reading.pick(options))
    if options["json"]:
        extras = {"notes": analysis.notes, "skipped": asdict(analysis.skipped)}
        return json.dumps(asdict(analysis.results) | extras, indent=2)
    return "\n".join(map(printable, _lines(analysis)))


def _lines(analysis: Analysis) -> list[str]:
    results = analysis.results
    table = [
        ["Arm", "Units", "Total", "Mean", "Difference", "Interval", "Lift", "p", "Chance best"],
        *(_row(arm, is_rate(results.metric)) for arm in results.arms),
    ]
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    return [
        results.verdict.text,
        *(f"{problem.title}: {problem.text}" for problem in results.health),
        "",
        *("  ".join([name.ljust(first), *map(str.rjust, row, widths)]) for name, *row in table),
        "",
        *analysis.notes,
        *analysis.skipped.describe_rows().splitlines(),
        *["P-values and intervals allow for the number of arms."] * (len(results.arms) > 2),
    ]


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
