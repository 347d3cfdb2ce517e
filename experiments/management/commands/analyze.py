import json
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

import msgspec
from django.core.management.base import BaseCommand, CommandError

from experiments.files.analysis import Analysis, analyze
from experiments.files.errors import FileError, printable
from experiments.files.options import Question, Reading
from experiments.stats.results import ArmResult


class Command(BaseCommand):
    help = "Analyses a finished test's CSV, TSV, gzip or xlsx file. Needs no server or database."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument("--json", action="store_true", help="Print the results object.")
        Question.add_arguments(parser)
        Reading.add_arguments(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            analysis = analyze(options["file"], Question.pick(options), Reading.pick(options))
        except FileError as error:
            raise CommandError(error) from None
        if analysis.skipped.count:
            self.stderr.write(analysis.skipped.describe())
        if options["json"]:
            results = msgspec.to_builtins(analysis.results) | {"notes": analysis.notes}
            self.stdout.write(json.dumps(results, indent=2))
        else:
            self.stdout.write("\n".join(map(printable, _lines(analysis))))


def _lines(analysis: Analysis) -> list[str]:
    results = analysis.results
    is_rate = results.metric is not None and results.metric.kind == "conversion"
    table = [
        ["Arm", "Units", "Total", "Mean", "Difference", "Interval", "Lift", "p", "Chance best"],
        *(_row(arm, is_rate) for arm in results.arms),
    ]
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    return [
        results.verdict.text,
        *(f"{problem.title}: {problem.text}" for problem in results.health),
        "",
        *("  ".join([name.ljust(first), *map(str.rjust, row, widths)]) for name, *row in table),
        "",
        *analysis.notes,
        *["P-values and intervals allow for the number of arms."] * (len(results.arms) > 2),
    ]


def _row(arm: ArmResult, is_rate: bool) -> list[str]:
    def shown(value: float | None, form: str) -> str:
        return "" if value is None else format(value, form)

    return [
        printable(arm.name),
        f"{arm.units:,}",
        f"{arm.total:,.12g}",
        shown(arm.mean, ".3%" if is_rate else ",.7g"),
        shown(arm.difference, "+.6f" if is_rate else "+,.6g"),
        " to ".join(shown(end, "+.6f" if is_rate else "+,.4g") for end in arm.lift_interval or ()),
        shown(arm.relative_lift, "+.1%"),
        shown(arm.p_value, ".2g"),
        f"{arm.chance_best:.1%}",
    ]
