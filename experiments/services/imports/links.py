"""Pairs of ids that are one unit."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from django.db import transaction

from experiments.files.records import Record, in_batches
from experiments.models import Alias

from ..inputs import clean_id
from ..links import link
from .base import Loader


class LinkLoader(Loader):
    kind = "links"
    batch_rows = 20

    def prepare(self, record: Record) -> tuple[str, int, tuple]:
        pair = sorted([clean_id(record.label, "anonymous"), clean_id(record.unit, "the unit")])
        return "\x01".join(pair), record.line, tuple(pair)

    def sift(self, items: Iterator[Any]) -> Iterator[list[tuple]]:
        distinct = (pair for pair, _ in groupby(items) if pair[0] != pair[1])
        for pairs in in_batches(distinct, self.batch_rows):
            known = Alias.objects.filter(unit__in=[one for one, _ in pairs])
            yield sorted(set(pairs) - set(known.values_list("unit", "other")))

    @transaction.atomic
    def write(self, rows: list[Any]) -> None:
        for pair in rows:
            link(*pair)
