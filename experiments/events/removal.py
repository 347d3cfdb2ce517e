"""Taking observations back. The rows stay, so that earlier updates can still be counted."""

from collections.abc import Collection, Iterator

import numpy as np
from django.db import transaction
from django.db.models import QuerySet

from experiments.database.turns import taking_turns
from experiments.models import Observation

from .store import FIELDS, Row, lock_corrections, supersede

ROWS_AT_ONCE = 2_000


def remove_observations(rows: QuerySet[Observation]) -> int:
    """They count no more from the next update on. Returns how many were standing."""
    removed = 0
    for ids in _in_batches(rows):
        with taking_turns(), transaction.atomic():
            lock_corrections()
            removed += _remove(ids)
    return removed


def undo_observations(import_id: int) -> int:
    """Remove what an import brought, and bring back what it replaced. It can be run again.

    A later correction stands. Returns how many of the import's rows were standing.
    """
    brought = Observation.with_removed.filter(imported_by=import_id)
    undone = 0
    for ids in _in_batches(brought.filter(undone=None)):
        with taking_turns(), transaction.atomic():
            lock_corrections()
            Observation.with_removed.filter(pk__in=ids).update(undone=True)
            standing = Observation.objects.filter(pk__in=ids).values_list("pk", "replaces")
            earlier = earlier_forms({pk: old for pk, old in standing if old}, [import_id])
            supersede(earlier)
            undone += len(earlier) + _remove(ids)
    return undone


def earlier_forms(replaced: dict[int, int], passed_over: Collection[int] = ()) -> dict[int, Row]:
    """For each row, the latest form that it replaced, but for those of undone or given imports."""
    forms = {}
    while replaced:
        found = Observation.with_removed.in_bulk(replaced.values())
        further = {}
        for pk, earlier_id in replaced.items():
            if (earlier := found.get(earlier_id)) is None:  # erased or expired
                continue
            if not earlier.undone and earlier.imported_by_id not in passed_over:
                forms[pk] = Row(*(getattr(earlier, name) for name in FIELDS))
            elif earlier.replaces:
                further[pk] = earlier.replaces
        replaced = further
    return forms


def _remove(ids: Collection[int]) -> int:
    # This draws an id that no row will have, and so dates the removal among the rows.
    stand_in = Observation.objects.create(unit="", event="", occurred_us=0)
    removed = Observation.objects.filter(pk__in=ids).update(removal=stand_in.pk)
    stand_in.delete()
    return removed


def _in_batches(rows: QuerySet[Observation]) -> Iterator[list[int]]:
    ids = np.fromiter(rows.order_by().values_list("pk", flat=True).iterator(), np.int64)
    ids.sort()
    for start in range(0, len(ids), ROWS_AT_ONCE):
        yield ids[start : start + ROWS_AT_ONCE].tolist()
