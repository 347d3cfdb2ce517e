"""Telling which of a file's observations are new, and which repeat or correct stored ones.

A row is known by its event and id. Where it or the stored one has no id, it is known by its
moment: its unit, event and time. Each stored row then stands for one of the file's, an equal one
first. So equal rows stay distinct, and an overlapping file adds only what is new.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from hashlib import blake2b
from operator import attrgetter

import msgspec
from msgspec.structs import replace

from experiments.database.row_statements import Statement, over_rows
from experiments.durations import HOUR_US, SECOND_US
from experiments.events.store import FIELDS, Correction, Row, content
from experiments.models import LinkedId, Observation
from experiments.transfer.reading.errors import BadRows, FileError
from experiments.transfer.reading.options import Layout
from experiments.transfer.reading.records import in_batches
from experiments.wording import quoted

MADE_UP = "file:"  # begins the key of a row that had no id
IDS_AT_ONCE = 5_000
_TEXT = 'text COLLATE "C"'
_STANDING = """
    SELECT CAST({{json_list}}(o.id) AS text) FROM {{rows}} r CROSS JOIN experiments_observation o
    WHERE o.event = r.event AND o.removal IS NULL AND {}"""
_BY_ID = over_rows(_STANDING.format("o.key = r.sender_id"), event=_TEXT, sender_id=_TEXT)
_BY_MOMENT = over_rows(
    _STANDING.format("o.unit = r.unit AND o.occurred_us = r.occurred_us"),
    unit=_TEXT,
    event=_TEXT,
    occurred_us="bigint",
)
name_of = attrgetter("event", "key")
moment_of = attrgetter("unit", "event", "occurred_us")

Line = tuple[int, Row]


def _in_full(row: Row) -> Hashable:
    return row.experiment_id, row.value, msgspec.json.encode(row.properties, order="sorted")


# What two rows of one moment must share to be paired, from the closest likeness down.
LIKENESSES: list[Callable[[Row], Hashable]] = [
    _in_full,
    attrgetter("experiment_id", "value"),
    attrgetter("experiment_id"),
]


class Matcher:
    """For one file. With no layout it is a bundle's, whose rows are whole and exact."""

    def __init__(self, layout: Layout | None, superseded: Collection[int], bad: BadRows) -> None:
        self.layout, self.superseded, self.bad = layout, superseded, bad
        self._paired: set[int] = set()

    def to_write(self, lines: list[Line]) -> list[Row]:
        """The new rows and the corrections. Rows with no id must come a whole moment at a time."""
        by_name = self.stored_by_name(lines)
        written, unknown, under_other_ids = [], [], []
        for line, row in lines:
            if (stored := by_name.get(name_of(row))) is None:
                unknown.append((line, row))
            elif stored.unit != row.unit and self.layout:
                under_other_ids.append((line, row, stored))
            elif correction := self._correction(stored, row):
                written.append(correction)
        written += self._of_linked_ids(under_other_ids)

        moments = dict.fromkeys(moment_of(row) for _, row in unknown)
        nearby = self._stored(_BY_MOMENT, list(moments))
        for likeness in LIKENESSES if nearby else ():
            unknown = self._pair(unknown, nearby, likeness, written)
        used = {row.key for row in nearby.values()}
        return written + list(_with_keys([row for _, row in unknown], used))

    def stored_by_name(self, lines: list[Line]) -> dict[tuple, Row]:
        names = [name_of(row) for _, row in lines if row.key is not None]
        return {name_of(row): row for row in self._stored(_BY_ID, names).values()}

    def _of_linked_ids(self, pairs: list[tuple[int, Row, Row]]) -> Iterator[Row]:
        """A shop's file names the customer, where the stored order names her device."""
        units = [stored.unit for _, _, stored in pairs]
        persons = LinkedId.objects.persons_of(units) if units else {}
        for line, row, stored in pairs:
            if row.unit not in persons.get(stored.unit, ()):
                note_clash(self.bad, line, row, "a stored observation")
            elif correction := self._correction(stored, replace(row, unit=stored.unit)):
                yield correction

    def _stored(self, statement: Statement, wanted: Sequence[tuple]) -> dict[int, Row]:
        (found,) = statement.run(wanted)[1] if wanted else [None]
        stored = {}
        for ids in in_batches(sorted(msgspec.json.decode(found or "[]")), IDS_AT_ONCE):
            for pk, *columns in Observation.objects.filter(pk__in=ids).values_list("pk", *FIELDS):
                if (row := Row(*columns)).imported_by_id not in self.superseded:
                    stored[pk] = row
        return stored

    def _pair(
        self,
        lines: list[Line],
        nearby: dict[int, Row],
        likeness: Callable[[Row], Hashable],
        written: list[Row],
    ) -> list[Line]:
        """Adds the pairs' corrections to `written`, and returns the lines that found no pair."""
        free = defaultdict(list)
        for pk, stored in nearby.items():
            if pk not in self._paired:
                free[moment_of(stored), likeness(stored), _has_id(stored)].append(pk)
        left = []
        for line, row in lines:
            alike = moment_of(row), likeness(row)
            pks = free.get((*alike, False)) if self.layout or row.key is None else None
            if not pks and self.layout and row.key is None:
                pks = free.get((*alike, True))
            if not pks or not self._are_one(nearby[pks[-1]], row, line):
                left.append((line, row))
                continue
            self._paired.add(pk := pks.pop())
            if nearby[pk].key and (correction := self._correction(nearby[pk], row)):
                written.append(correction)
        return left

    def _are_one(self, stored: Row, row: Row, line: int) -> bool:
        """Two orders in one minute are rare, and two on one day are not."""
        if not _contradicts(stored, row):
            return True
        if stored.key is None or self.layout is None or self.layout.add:
            return False
        if (row.precision_us or 0) > HOUR_US and not self.layout.correct:
            raise FileError(
                f"Line {line} has the unit, event and date of a stored observation, but differs "
                "from it, and they share no id. Is it that one, corrected? If so, set --correct. "
                "If it is another, set --add.",
                "correct",
            )
        return True

    def _correction(self, stored: Row, row: Row) -> Row | None:
        row = replace(row, key=stored.key, correction=Correction())
        if self.layout:
            _fill_in(row, stored)
        if content(row) == content(stored) or (self.layout is None and _is_outdated(row)):
            return None
        return row


def note_clash(bad: BadRows, line: int, row: Row, other: str) -> None:
    bad.note(
        line,
        f"the id {quoted(row.key)} belongs to {other}, which differs. If the column only numbers "
        "the rows, set --no-id.",
    )


def _has_id(row: Row) -> bool:
    return row.key is not None and not row.key.startswith(MADE_UP)


def _contradicts(stored: Row, row: Row) -> bool:
    old, new = stored.properties or {}, row.properties or {}
    if None not in (stored.value, row.value) and stored.value != row.value:
        return True
    return any(old[name] != new[name] for name in old.keys() & new.keys())


def _fill_in(row: Row, stored: Row) -> None:
    """A file that says less than is stored takes nothing away."""
    if row.value is None:
        row.value = stored.value
    if stored.properties:
        row.properties = stored.properties | (row.properties or {})
    row.experiment_id = row.experiment_id or stored.experiment_id
    span_us, into_us = row.precision_us or 1, stored.occurred_us - row.occurred_us
    is_within = 0 <= into_us <= span_us - (stored.precision_us or 1)
    # Manyarm 0.1.0 stored a bare date as exactly midnight.
    lost_its_span = into_us == 0 and stored.precision_us is None and span_us > SECOND_US
    if is_within and not lost_its_span:
        row.occurred_us, row.precision_us = stored.occurred_us, stored.precision_us


def _is_outdated(row: Row) -> bool:
    """An old bundle must not take back a correction that was made here since."""
    earlier = Observation.with_removed.filter(
        unit=row.unit, event=row.event, occurred_us=row.occurred_us, undone=None
    )
    forms = (Row(*columns) for columns in earlier.values_list(*FIELDS))
    return any(form.key == row.key and content(form) == content(row) for form in forms)


def _with_keys(rows: list[Row], used: set[str | None]) -> Iterator[Row]:
    """A key lets a row be corrected, and makes it safe for two imports to write it at once."""
    places: Counter[str] = Counter()
    for row in rows:
        if row.key is None:
            text = repr([row.unit, row.event, row.value, row.occurred_us])
            # With the unit in front, key order is unit order, and both indexes fill in sequence.
            stem = f"{MADE_UP}{row.unit[:40]}:{blake2b(text.encode(), digest_size=10).hexdigest()}"
            while row.key is None or row.key in used:
                places[stem] += 1
                row.key = f"{stem}:{places[stem]}"
        yield row
