"""Rows that a later reading of their file replaced. They are kept aside for its undo."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from django.db import transaction
from django.db.models import Q, QuerySet

from experiments.database.turns import taking_turns
from experiments.design import lifecycle
from experiments.events.removal import earlier_forms, remove_observations
from experiments.events.store import FIELDS, Correction, Row, content, store_observations
from experiments.models import Assignment, Experiment, Observation
from experiments.models.imports import Import, UndoEntry
from experiments.serving.assignment_store import AssignmentRow, store_assignments

from . import history
from .accounts import forget_empty_accounts, with_accounts
from .matching import name_of
from .records import holding

ROWS_AT_ONCE = 1_000


def replaced_by(job: Import, superseded: Sequence[int]) -> QuerySet[Any]:
    if job.kind == Import.Kind.ASSIGNMENTS:
        return Assignment.objects.filter(experiment=job.experiment, imported_by__in=superseded)
    return Observation.objects.filter(imported_by__in=superseded, event__in=job.events)


def set_aside(job: Import, superseded: Sequence[int]) -> None:
    are_units = job.kind == Import.Kind.ASSIGNMENTS
    fields = AssignmentRow.__struct_fields__ if are_units else FIELDS
    rows = replaced_by(job, superseded)
    for batch in in_turns(rows):
        with holding(job):
            found = list(batch.values(*fields))
            UndoEntry.objects.bulk_create(
                UndoEntry(
                    job=job,
                    origin_id=row["imported_by_id"],
                    unit=row["unit"],
                    label=row.get("event", ""),
                    time_us=row["exposed_us" if are_units else "occurred_us"],
                    row=row,
                )
                for row in found
            )
            if are_units and job.experiment_id:
                delete_assignments(job.experiment_id, batch)
            else:
                remove_observations(batch)
    if are_units and job.experiment_id:
        forget_empty_accounts(job.experiment_id)


def restore_originals(job: Import, superseded: Sequence[int]) -> None:
    """Where an earlier reading corrected a row that `job` does not hold, the original counts."""
    readings = [job.pk, job.finishes_id or job.pk, *superseded]
    for batch in in_turns(UndoEntry.objects.filter(job__in=readings, row__replaces__gt=0)):
        with holding(job):
            rows = [Row(**row) for row in batch.select_for_update().values_list("row", flat=True)]
            store_observations(list(_originals(rows, superseded).values()))


def _originals(rows: list[Row], passed_over: Sequence[int] = ()) -> dict[int, Row]:
    """By their places in `rows`, what the corrections among them had replaced."""
    replaced = {at: row.replaces for at, row in enumerate(rows) if row.replaces}
    return earlier_forms(replaced, passed_over)


def delete_assignments(experiment_id: int, rows: QuerySet[Assignment]) -> int:
    with lifecycle.locked(experiment_id) as experiment:
        history.forget_tallies(experiment)
        return rows.delete()[0]


def bring_back(job: Import) -> int:
    """Restore what `job` replaced. Where a third reading has replaced it in turn, that one
    takes over the rows, which would otherwise count twice."""
    entries = UndoEntry.objects.filter(job=job).exclude(origin=None)
    successors = UndoEntry.objects.filter(origin=job).values_list("label", "job").distinct()
    for label, successor in list(successors):
        entries.filter(label=label).update(job=successor)
    restored = 0
    for batch in in_turns(entries):
        with transaction.atomic():
            # The lock keeps an erasure from missing a row on its way back.
            rows = list(batch.select_for_update().values_list("row", flat=True))
            if job.kind == Import.Kind.OBSERVATIONS:
                restored += _restore_observations([Row(**row) for row in rows])
            elif job.experiment:
                _restore_units(job.experiment, [AssignmentRow(**row) for row in rows])
                restored += len(rows)
            batch.delete()
    # Its observations that a later reading holds aside stay, as they lead to what they corrected.
    spent = Q(job=job) if job.kind == Import.Kind.OBSERVATIONS else Q(job=job) | Q(origin=job)
    for batch in in_turns(UndoEntry.objects.filter(spent)):
        batch.delete()
    return restored


def _restore_observations(rows: list[Row]) -> int:
    """For a row whose own import has been undone meanwhile, what it corrected comes back."""
    undone = set(Import.objects.filter(state__in=Import.WITHDRAWN).values_list("pk", flat=True))
    originals = _originals(rows)
    stored = Observation.objects.filter(key__in=[row.key for row in originals.values()])
    forms = (Row(*columns) for columns in stored.values_list(*FIELDS))
    standing = {name_of(form): content(form) for form in forms}
    restored = []
    for at, row in enumerate(rows):
        original = originals.get(at)
        if row.imported_by_id not in undone:
            if original and standing.get(name_of(row)) == content(original):
                row.correction = Correction()
            restored.append(row)
        elif original:
            restored.append(original)
    store_observations(restored)
    return len(restored)


def _restore_units(experiment: Experiment, rows: list[AssignmentRow]) -> None:
    if experiment.periods.filter(imported=True).exists():  # whose numbers may have changed
        starts_us = history.period_starts(experiment)
        for row in rows:
            row.period = history.period_at(starts_us, row.exposed_us)
    store_assignments(with_accounts(rows, experiment.randomise_by))


def in_turns(rows: QuerySet[Any]) -> Iterator[QuerySet[Any]]:
    """The rows a batch at a time, with gaps for other writers. A batch's work may delete it."""
    ids = np.fromiter(rows.order_by().values_list("pk", flat=True).iterator(), np.int64)
    for start in range(0, len(ids), ROWS_AT_ONCE):
        with taking_turns():
            yield rows.model.objects.filter(pk__in=ids[start : start + ROWS_AT_ONCE].tolist())
