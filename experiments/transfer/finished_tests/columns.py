"""What a file's columns probably are, by their names and first rows."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import polars as pl

from experiments.transfer.reading.dates import looks_like_dates
from experiments.transfer.reading.errors import FileError
from experiments.transfer.reading.header import USUAL_NAMES, simplify
from experiments.transfer.reading.numbers import likely_numbers
from experiments.transfer.reading.options import Question
from experiments.transfer.reading.table import Table
from experiments.wording import quoted

PERSON_NAMES = [*USUAL_NAMES["unit"], "email", "emailaddress", "uid", "clientid", "userpseudoid"]
ID_NAME = re.compile(r"(?:id|email|hash|cookie)$")
_EVENT_ID = re.compile(r"event|order|message|transaction|insert|row|.*(?:paid|valid|android)$")
_ROW_NUMBER = re.compile(r"|#|no|index|unnamed:0|(?:row|line)(?:id|no|num|number)?")
_NEGATION = re.compile(r"(?:(?:did ?n.?t|did not|not|no|nicht) |non ?|un)(.+)")
# One person has several of these, so alone they do not show that a row is many people.
_ALSO_OF_A_PERSON = ("sessions", "impressions", "visits", "views")


def usual_date_column(table: Table) -> str | None:
    """A column that is named like the date of exposure, and that holds dates or day numbers."""
    if (name := table.usual_column("date")) is None:
        return None
    cells = table.head(200)[str(table.column(name, "date"))]
    numbered = simplify(name) == "day" and not cells.cast(pl.UInt16, strict=False).has_nulls()
    return name if numbered or looks_like_dates(cells) else None


def is_opposite(label: str, of: str) -> bool:
    """As "Not converted" and "did_not_convert" are of "Converted"."""
    label, of = (" ".join(re.split(r"[\s_-]+", each.casefold())) for each in (label, of))
    if not (negated := _NEGATION.fullmatch(label)):
        return (label[:4], of[:7]) == ("fail", "success")
    return [word[:5] for word in negated[1].split()] == [word[:5] for word in of.split()]


def are_flags(values: pl.Series) -> bool:
    return ((values == 0) | (values == 1)).all()


class Spread(NamedTuple):
    """A column's values: how many there are, how many recur, and how many cross between arms.

    `changes` is the share of rows whose arm differs from that of the row before.
    """

    rows: int
    values: int
    recurring: int
    crossing: int
    arms: int
    changes: float

    def stays_in_arms(self, evidence: int) -> bool:
        """Whether values recur in one arm alone, where by chance over `evidence` would cross."""
        by_chance = self.recurring * self.changes
        is_fine = self.arms < self.values and self.rows <= 50 * self.values
        return is_fine and by_chance > max(evidence, 10 * self.crossing)

    def mostly_differs(self) -> bool:
        return 2 * self.values > self.rows and 50 * self.crossing <= self.values


class Columns:
    """`arm` and `metric` are the positions of those that are given, or else of the likeliest."""

    def __init__(self, table: Table, arm: str = "", metric: str = "") -> None:
        self.table = table
        self._numbers: dict[int, pl.Series] = {}
        self.given = [table.column(n, role) for role, n in [("arm", arm), ("metric", metric)] if n]
        self.arm = self.given[0] if arm else self._likely_arm()
        self.metric = self.given[-1] if metric else self._likely_metric()

    def cells(self, position: int) -> pl.Series:
        return self.table.sample[str(position)]

    def numbers(self, position: int) -> pl.Series:
        """NaN where a cell is neither blank nor a number."""
        if position not in self._numbers:
            self._numbers[position] = likely_numbers(self.cells(position))
        return self._numbers[position]

    def is_text(self, position: int) -> bool:
        is_word = self.numbers(position).drop_nulls().is_nan()
        return 2 * is_word.sum() > is_word.len()

    def holds_dates(self, position: int) -> bool:
        return looks_like_dates(self.cells(position).head(50))

    def numbers_rows(self, position: int) -> bool:
        return _ROW_NUMBER.fullmatch(name := simplify(self.table.names[position])) is not None or (
            name == "id" and (self.numbers(position).head(20).diff() == 1).all()
        )

    def _named(self, names: list[str]) -> Iterator[int]:
        simple = list(map(simplify, self.table.names))
        return (simple.index(name) for name in names if name in simple)

    def _usual(self, role: str) -> int | None:
        name = self.table.usual_column(role)
        return self.table.names.index(name) if name in self.table.names else None

    def _others(self, *taken: int | None) -> list[int]:
        """A very wide file is judged by its first hundred columns."""
        left_out = (*taken, *self.given, self._usual("experiment"), self.table.part_column)
        return [at for at, name in enumerate(self.table.names[:100]) if name and at not in left_out]

    def _likely_arm(self) -> int | None:
        for known in (self._usual("arm"), self.table.part_column):
            if known is not None:
                return known
        sizes = {at: self.cells(at).drop_nulls().n_unique() for at in self._others()}
        few = [at for at, size in sizes.items() if 0 < size <= 10 and at != self._usual("date")]

        def unlikeness(at: int) -> tuple:
            is_outcome = are_flags(self.numbers(at)) or at == self._usual("event")
            return is_outcome, sizes[at] == 1, not self.is_text(at), sizes[at]

        return min(few, key=unlikeness, default=None)

    def _likely_metric(self) -> int | None:
        for known in (self._usual("metric"), self._usual("event")):
            if known not in (None, self.arm):
                return known
        if self._usual("metric") is None and self.table.usual_column("metric"):
            return None  # two columns have that name, and differ
        names = self.table.names
        others = [
            at
            for at in self._others(self.arm, self._usual("count"))
            if not (ID_NAME.search(simplify(names[at])) or self.holds_dates(at))
            and not any(is_opposite(names[at], name) for name in names[:100])
        ]
        # Outcomes tend to stand last.
        return max(
            others,
            key=lambda at: (not self.is_text(at), are_flags(self.numbers(at)), at),
            default=None,
        )

    @cached_property
    def unit(self) -> int | None:
        """A column of ids: its values mostly differ, or each stays in one arm."""
        others = self._others(self.arm, self.metric)
        for at in self._named(PERSON_NAMES):
            if at in others and self.cells(at).n_unique() > min(20, self.table.sample.height / 10):
                return at
        names = {at: simplify(self.table.names[at]) for at in others}
        named = [
            at for at in others if ID_NAME.search(names[at]) and not _EVENT_ID.match(names[at])
        ]
        likeliest_first = chain(
            (at for at in named if self._spread(at).stays_in_arms(0)),
            (
                at
                for at in others
                if self._spread(at).stays_in_arms(10) and not self.holds_dates(at)
            ),
            (at for at in named if self._spread(at).mostly_differs()),
            (at for at in named if names[at] == "id" and self.cells(at).n_unique() > 20),
        )
        return next(likeliest_first, None)

    def may_hide_units(self) -> bool:
        """Whether a column that is no date has enough different values to be ids."""
        return any(
            self.cells(at).n_unique() > 20 and not self.holds_dates(at)
            for at in self._others(self.arm, self.metric)
        )

    @property
    def has_persons(self) -> bool:
        return self.unit is not None and simplify(self.table.names[self.unit]) in PERSON_NAMES

    def _spread(self, position: int) -> Spread:
        rows = self.table.sample.select(arm=str(self.arm or 0), value=str(position)).drop_nulls()
        arms = rows.group_by("value").agg(pl.col("arm").n_unique(), rows=pl.len())
        # In a file that is sorted by arm, neighbours share theirs with no id to keep them in it.
        changes = max(rows["arm"].rle().len() - 1, 0) / max(rows.height, 1)
        return Spread(
            rows=rows.height,
            values=arms.height,
            recurring=int((arms["rows"] > 1).sum()),
            crossing=int((arms["arm"] > 1).sum()),
            arms=rows["arm"].n_unique(),
            changes=changes,
        )

    @cached_property
    def count(self) -> int | None:
        """The column of unit counts, or of the units that did not convert, if rows are totals."""
        if self.metric is None or self.arm is None or self.has_persons:
            return None
        names, others = self.table.names, self._others(self.arm, self.metric)
        outcomes = self.numbers(self.metric).fill_nan(None)
        is_short = self.table.sample.height <= 2 * self.cells(self.arm).n_unique()
        for at in others:
            if is_opposite(names[at], names[self.metric]) and not are_flags(self.numbers(at)):
                return at
        usual = [at for at in self._named(USUAL_NAMES["count"]) if at in others]
        larger = (at for at in others if is_short and (self.numbers(at) > outcomes).all())
        for at in usual or larger:
            counts = self.numbers(at).fill_nan(None).drop_nulls()
            if counts.is_empty() or (counts % 1 != 0).any():
                continue
            is_weak = not usual or simplify(names[at]) in _ALSO_OF_A_PERSON
            is_person = are_flags(outcomes) and not is_short
            are_many = 2 * (counts >= (30 if is_weak or is_person else 2)).sum() >= counts.len()
            if are_many and not (is_weak and is_person):
                return at
        return None

    def likely_options(self) -> dict[str, Any]:
        """The question that most likely fits, as far as it can be told."""
        found = {"arm": self.arm, "metric": self.metric, "count": self.count}
        options: dict[str, Any] = {}
        if self.count is None and self.metric is not None:
            if self.is_text(self.metric):
                labels = self.cells(self.metric).drop_nulls().value_counts(name="rows")
                rarest = labels.sort("rows", str(self.metric))[str(self.metric)].to_list()
                if not any(is_opposite(one, other) for one in rarest[:9] for other in rarest[:9]):
                    options["event"] = rarest[0]
            if self.unit is not None and (options or self._repeats(self.unit)):
                found["unit"] = self.unit
        test = self._usual("experiment")
        if test not in (None, self.arm) and (tests := self.cells(test).drop_nulls()).n_unique() > 1:
            options["where"] = [f"{self.table.names[test]}={tests[0]}"]
        names = {role: self.table.names[at] for role, at in found.items() if at is not None}
        return names | options

    def _repeats(self, position: int) -> bool:
        pairs = self.table.sample.select(str(position), arm=str(self.arm or 0))
        return pairs.drop_nulls(str(position)).is_duplicated().any()


def completed(question: Question, columns: Columns) -> Question:
    """The question with what the file makes plain. Asks where its shape contradicts it."""
    names = columns.table.names
    if question.rows == "units" or question.unit:
        return question
    if question.count:
        assert columns.metric is not None
        is_person = columns.unit is not None and are_flags(columns.numbers(columns.metric))
        if not question.rows and (columns.has_persons or is_person):
            raise FileError(
                f"Column {quoted(names[columns.unit or 0])} gives each row an id. Is a row one "
                "unit? Then leave --count out. If it is many, set --rows to totals.",
                "count",
            )
    elif question.event:
        if columns.unit is not None:
            return replace(question, unit=names[columns.unit])
        if columns.may_hide_units():
            raise FileError(
                "Which column says whose event a row is? Set --unit to it. If each row is a "
                "different unit, set --rows to units.",
                "unit",
            )
    elif columns.count is not None:
        count = names[columns.count]
        if is_opposite(count, question.metric):
            return replace(question, count=count)
        raise FileError(
            f"Is each row the totals of many units? Then set --count to {quoted(count)}. If a row "
            "is one unit, set --rows to units.",
            "count",
        )
    return question
