"""Anonymous ids, each with the unit that it signed in as."""

from collections.abc import Iterator
from typing import Any

from django.db import transaction

from experiments.files.errors import quoted
from experiments.files.records import Record, in_batches
from experiments.models import Alias

from ..inputs import clean_id
from ..links import link
from .base import Loader


class LinkLoader(Loader):
    kind = "links"
    batch_rows = 20

    def prepare(self, record: Record) -> tuple[str, int, tuple]:
        anonymous = clean_id(record.label, "the anonymous id")
        return anonymous, record.line, (record.line, anonymous, clean_id(record.unit, "the unit"))

    def sift(self, items: Iterator[Any]) -> Iterator[list[tuple]]:
        last = ("", "")
        for batch in in_batches(items, self.batch_rows):
            stored = Alias.objects.filter(unit__in=[anonymous for _, anonymous, _ in batch])
            known = set(stored.values_list("unit", "other"))
            taken = dict([last, *stored.filter(signed_in=True).values_list("unit", "other")])
            new: list[tuple] = []
            for line, anonymous, unit in batch:
                if unit in (anonymous, taken.get(anonymous)) or (anonymous, unit) in known:
                    continue
                if anonymous in taken:
                    cause = f"{quoted(anonymous)} is linked to {quoted(taken[anonymous])} already."
                    self.bad.note(line, cause)
                else:
                    taken[anonymous] = unit
                    new.append(last := (anonymous, unit))
            yield new

    @transaction.atomic
    def write(self, rows: list[Any]) -> None:
        for anonymous, unit in rows:
            link(anonymous, unit)
