"""Anonymous ids, each with the unit that it signed in as."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import product
from typing import Any

from django.db import transaction

from experiments.limits import MAX_LINKED_IDS
from experiments.models import Alias
from experiments.serving.inputs import clean_id
from experiments.serving.links import TOO_MANY, link
from experiments.transfer.reading.records import Record, in_batches
from experiments.wording import quoted

from .loader import Loader


class _Joined:
    """The ids that the rows so far would make one unit, kept in a temporary file."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.execute("CREATE TABLE joined (unit PRIMARY KEY, head) WITHOUT ROWID")
        self._database.execute("CREATE INDEX by_head ON joined (head)")

    def ids(self, unit: str, stored: set[tuple[str, str]]) -> set[str]:
        """The unit and all that it would be linked to, given its `stored` pairs."""
        found = self._database.execute(
            "SELECT b.unit FROM joined a JOIN joined b USING (head) WHERE a.unit = ?", [unit]
        )
        return {one for (one,) in found} or {unit, *(b for a, b in stored if a == unit)}

    def add(self, ids: set[str]) -> None:
        self._database.executemany("REPLACE INTO joined VALUES (?, ?)", product(ids, [min(ids)]))

    def close(self) -> None:
        self._database.close()


class LinkLoader(Loader):
    kind = "links"
    batch_rows = 20

    def prepare(self, record: Record) -> tuple[str, int, tuple]:
        anonymous = clean_id(record.label, "the anonymous id")
        return anonymous, record.line, (record.line, anonymous, clean_id(record.unit, "the unit"))

    def sift(self, items: Iterator[Any]) -> Iterator[list[tuple]]:
        last = ("", "")
        with closing(_Joined()) as joined:
            for batch in in_batches(items, self.batch_rows):
                named = [one for _, anonymous, unit in batch for one in (anonymous, unit)]
                stored = Alias.objects.filter(unit__in=named)
                known = set(stored.values_list("unit", "other"))
                taken = dict([last, *stored.filter(signed_in=True).values_list("unit", "other")])
                new: list[tuple] = []
                for line, anonymous, unit in batch:
                    if unit in (ids := joined.ids(anonymous, known)):
                        continue
                    ids |= joined.ids(unit, known)
                    if anonymous in taken:
                        other = quoted(taken[anonymous])
                        self.bad.note(line, f"{quoted(anonymous)} is linked to {other} already.")
                    elif len(ids) > MAX_LINKED_IDS:
                        self.bad.note(line, TOO_MANY)
                    else:
                        joined.add(ids)
                        taken[anonymous] = unit
                        new.append(last := (anonymous, unit))
                yield new

    @transaction.atomic
    def store_rows(self, rows: list[Any]) -> None:
        for anonymous, unit in rows:
            link(anonymous, unit)
