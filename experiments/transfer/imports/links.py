"""Anonymous ids, each with the unit that it signed in as."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from operator import itemgetter
from typing import Any

from django.db import transaction
from django.db.models import Count

from experiments.limits import MAX_LINKED_IDS
from experiments.models import LinkedId
from experiments.models.imports import UndoEntry
from experiments.serving.inputs import clean_id
from experiments.serving.links import TOO_MANY, link
from experiments.transfer.reading.records import Record, in_batches
from experiments.wording import quoted

from .loader import Loader


class _Joined:
    """The persons that the rows so far would join, kept in a temporary file."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.execute("CREATE TABLE joined (person PRIMARY KEY, head, size) WITHOUT ROWID")

    def find(self, person: str, stored_size: int) -> tuple[str, int]:
        """The person that this one would be part of, and how many ids they would have."""
        size, select = stored_size, "SELECT head, size FROM joined WHERE person = ?"
        while row := self._database.execute(select, [person]).fetchone():
            head, size = row
            if head == person:
                break
            person = head
        return person, size

    def join(self, one: tuple[str, int], other: tuple[str, int]) -> None:
        head = max(one, other, key=itemgetter(1))[0]
        rows = [(person, head, one[1] + other[1]) for person, _ in (one, other)]
        self._database.executemany("REPLACE INTO joined VALUES (?, ?, ?)", rows)

    def close(self) -> None:
        self._database.close()


def _stored_persons(units: list[str]) -> dict[str, tuple[str, int]]:
    """For each id, its person and their number of ids."""
    rows = LinkedId.objects.current()
    persons = dict(rows.filter(unit__in=units).values_list("unit", "person"))
    counted = rows.filter(person__in=persons.values()).values_list("person").annotate(Count("pk"))
    sizes = dict(counted)
    return {
        one: (persons[one], sizes[persons[one]]) if one in persons else (one, 1) for one in units
    }


class LinkLoader(Loader):
    kind = "links"
    batch_rows = 20

    def __init__(self) -> None:
        super().__init__()
        self.times_us: dict[tuple[str, str], int | None] = {}  # where a source dates its links

    def prepare(self, record: Record) -> tuple[str, int, tuple]:
        anonymous = clean_id(record.label, "the anonymous id")
        return anonymous, record.line, (record.line, anonymous, clean_id(record.unit, "the unit"))

    def sift(self, items: Iterator[Any]) -> Iterator[list[tuple]]:
        last = ("", "")
        with closing(_Joined()) as joined:
            for batch in in_batches(items, self.batch_rows):
                named = [one for _, anonymous, unit in batch for one in (anonymous, unit)]
                persons = _stored_persons(named)
                made = LinkedId.objects.current().filter(unit__in=named).exclude(signed_in_as=None)
                taken = dict([last, *made.values_list("unit", "signed_in_as")])
                new: list[tuple] = []
                for line, anonymous, unit in batch:
                    visitor, user = joined.find(*persons[anonymous]), joined.find(*persons[unit])
                    if visitor == user:
                        continue
                    if anonymous in taken:
                        other = quoted(taken[anonymous])
                        self.bad.note(line, f"{quoted(anonymous)} is linked to {other} already.")
                    elif visitor[1] + user[1] > MAX_LINKED_IDS:
                        self.bad.note(line, TOO_MANY)
                    else:
                        joined.join(visitor, user)
                        taken[anonymous] = unit
                        new.append(last := (anonymous, unit))
                yield new

    @transaction.atomic
    def store_rows(self, rows: list[Any]) -> None:
        UndoEntry.objects.bulk_create(
            UndoEntry(
                job_id=self.import_id,
                unit=anonymous,
                label=unit,
                time_us=self.times_us.get((anonymous, unit)),
            )
            for anonymous, unit in rows
            if link(anonymous, unit)
        )

    def ids_in(self, row: Any) -> tuple[str, str]:
        return row
