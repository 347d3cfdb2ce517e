"""What a user can say about a file. Commands and forms offer these fields under the same names."""

import codecs
from argparse import ArgumentParser
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, Self
from zoneinfo import ZoneInfo

from experiments.metrics.kinds import KINDS
from experiments.wording import quoted

from .errors import FileError

MAX_BYTES = 2 * 2**30
FILE_KINDS = tuple(name for name, kind in KINDS.items() if kind.file_note)
SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|"}


def option(default: Any, text: str, **metadata: Any) -> Any:
    """A field with its help. `choices` limits it; `column` marks it as naming a column."""
    return field(default=default, metadata={"help": text, **metadata})


def flag(name: str) -> str:
    """An option as the command line and messages spell it."""
    return f"--{name.replace('_', '-')}"


@dataclass(frozen=True, kw_only=True)
class Options:
    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        for each in fields(cls):
            settings = dict(each.metadata)
            if settings.pop("column", False):
                settings["metavar"] = "COLUMN"
            settings.pop("required", None)  # left out, the command suggests a column
            if settings.get("type") is bool:
                settings = {"help": settings["help"], "action": "store_true"}
            parser.add_argument(flag(each.name), **settings)

    @classmethod
    def pick(cls, values: Mapping[str, Any]) -> Self:
        """The options that are set among a command's or a form's values."""
        names = (each.name for each in fields(cls))
        given = {name: values[name] for name in names if values.get(name) not in (None, "")}
        if "\0" in "".join(map(str, [*given.values(), *given.get("where", ())])):
            raise FileError("An option holds a NUL character.")
        return cls(**given)


@dataclass(frozen=True, kw_only=True)
class Reading(Options):
    """Each is worked out from the file unless it is given."""

    decimal: str | None = option(None, "The decimal mark.", choices=("point", "comma"))
    date_order: str | None = option(
        None, "How to read a date like 03/04/2027.", choices=("day-first", "month-first")
    )
    timezone: str = option("UTC", "The zone of times that name none, such as Europe/Paris.")
    sheet: str | None = option(None, "The workbook's sheet, or * for all.")
    header_line: int | None = option(None, "The line that names the columns.", type=int)
    separator: str | None = option(None, "What parts the cells.", choices=tuple(SEPARATORS))
    encoding: str | None = option(None, "Needed beyond Unicode and Windows-1252: cp1251, cp932, …")

    def __post_init__(self) -> None:
        for each in fields(self):
            value, choices = getattr(self, each.name), each.metadata.get("choices")
            if choices and value not in (None, *choices):
                raise FileError(f"Set {flag(each.name)} to {' or '.join(choices)}.", each.name)
        try:
            ZoneInfo(self.timezone)
        except (KeyError, ValueError, OSError):
            raise FileError(
                f"{quoted(self.timezone)} is not a time zone. Give --timezone a name like "
                "Europe/Paris.",
                "timezone",
            ) from None
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except (LookupError, ValueError):
            raise FileError(
                f"{quoted(self.encoding)} is not an encoding. Give --encoding a name like cp1251.",
                "encoding",
            ) from None


class Condition(NamedTuple):
    column: str
    value: str
    is_negated: bool

    @classmethod
    def parse(cls, text: str) -> Self:
        column, sign, value = text.partition("=")
        if not (sign and column.strip(" !")):
            raise FileError(f"Write --where as COLUMN=VALUE, not {quoted(text)}.", "where")
        return cls(column.removesuffix("!").strip(), value.strip(), column.endswith("!"))


@dataclass(frozen=True, kw_only=True)
class Selection(Options):
    where: tuple[str, ...] = option(
        (), "Use only the rows with COLUMN=VALUE, or COLUMN!=VALUE. All apply.", action="append"
    )

    def __post_init__(self) -> None:
        given = [self.where] if isinstance(self.where, str) else self.where
        object.__setattr__(self, "where", tuple(given))
        for text in self.where:
            Condition.parse(text)


@dataclass(frozen=True, kw_only=True)
class Question(Selection):
    """What to analyse."""

    arm: str = option("", "The column of arms.", column=True, required=True)
    metric: str = option("", "The column of outcomes.", column=True, required=True)
    unit: str | None = option(None, "The column of ids, if a unit can have many rows.", column=True)
    count: str | None = option(None, "The column of unit counts, if rows are totals.", column=True)
    date: str | None = option(None, "The column of dates, to compare within days.", column=True)
    no_date: bool = option(False, "Pool all days, though the file has dates.", type=bool)
    control: str | None = option(None, "The arm that the others are compared with.")
    lower_is_better: bool = option(False, "For a metric such as load time or churn.", type=bool)
    kind: str | None = option(None, "How a unit's rows make its outcome.", choices=FILE_KINDS)
    event: str | None = option(None, "The event to count, if the metric's column holds names.")
    sd: str | None = option(
        None, "For totals of an amount: the column of standard deviations.", column=True
    )
    split: str | None = option(None, "The planned split, if not even: control=90,green=10.")
    blank: str | None = option(None, "What an empty outcome means.", choices=("zero", "skip"))
    rows: str | None = option(
        None,
        "What rows are, where the file leaves doubt.",
        choices=("units", "totals", "running-totals"),
    )
    copies: str | None = option(
        None, "What to do with a row that repeats an earlier one.", choices=("drop", "keep")
    )
    no_cap: bool = option(False, "Leave outliers as they are.", type=bool)
    extremes: str | None = option(
        None, "What the values that look broken are.", choices=("wrong", "bots", "real")
    )
    alpha: float = option(0.05, "The chance of a false winner to allow.", type=float)
    skip_bad_rows: bool = option(False, "Go on without the rows that cannot be used.", type=bool)

    def __post_init__(self) -> None:
        super().__post_init__()
        kind = KINDS.get(self.kind or "")
        counts_rows = kind and not (kind.is_rate or kind.needs_value)
        if self.count and (self.unit or self.event or counts_rows):
            raise FileError(
                "--count says that rows are totals, so it cannot go with --unit, --event or "
                "--kind count.",
                "count",
            )
        if self.sd and not self.count:
            raise FileError(
                "--sd is for totals: name the column of unit counts with --count.", "count"
            )
        if self.rows == "units" and (self.unit or self.count):
            raise FileError("With --rows at units, leave out --unit and --count.", "rows")
        if self.rows not in (None, "units") and not (self.count or self.unit):
            raise FileError("For totals, name the column of unit counts with --count.", "count")
        if not 0 < self.alpha < 0.5:
            raise FileError("--alpha must be above 0 and below 0.5.", "alpha")

    def named_columns(self) -> list[str]:
        return [name for name in (self.arm, self.metric, self.unit, self.count, self.date) if name]


@dataclass(frozen=True, kw_only=True)
class Layout(Selection):
    """Where an imported file keeps things. A column that is not given is found by name."""

    unit: str | None = option(None, "The column of unit ids.", column=True)
    time: str | None = option(None, "The column of dates or times.", column=True)
    arm: str | None = option(None, "For assignments: the column of arms.", column=True)
    event: str | None = option(None, "For observations: the column of event names.", column=True)
    event_name: str | None = option(None, "For observations with no such column: their event.")
    value: str | None = option(None, "For observations: the column of values.", column=True)
    id: str | None = option(None, "For observations: the column of their own ids.", column=True)
    anonymous: str | None = option(None, "For links: the column of anonymous ids.", column=True)
    no_id: bool = option(False, "Ignore a column that is named like an id.", type=bool)
    zeros: str | None = option(
        None, "Whether a row whose value is 0 or empty is an event.", choices=("skip", "keep")
    )
    add: bool = option(
        False, "Count these rows beside an earlier import's, not in their place.", type=bool
    )
    correct: bool = option(
        False, "With no ids: a row corrects a stored one of its unit, event and date.", type=bool
    )
    no_experiment: bool = option(False, "Ignore a column that names experiments.", type=bool)
    keep: str | None = option(
        None, "Columns to keep as attributes or properties, parted by commas."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.zeros not in (None, "skip", "keep"):
            raise FileError("Set --zeros to skip or keep.", "zeros")
        if self.add and self.correct:
            raise FileError("Set --add or --correct, not both.", "correct")

    def named_columns(self) -> list[str]:
        named = (self.unit, self.time, self.arm, self.event, self.value, self.id, self.anonymous)
        return [name for name in named if name]
