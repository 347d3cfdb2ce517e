"""Rows that a later reading of their file replaced. They are kept aside for its undo."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from django.db import transaction
from django.db.models import Q, QuerySet

from experiments.database.turns import taking_turns
from experiments.design import lifecycle
from experiments.events.removal import remove_observations
from experiments.events.store import FIELDS, Row, store_observations
from experiments.models import Assignment, Experiment, Observation
from experiments.models.imports import Import, UndoEntry
from experiments.serving.assignment_store import AssignmentRow, store_assignments

from . import history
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
                store_observations([Row(**row) for row in rows])
            elif job.experiment:
                _restore_units(job.experiment, [AssignmentRow(**row) for row in rows])
            restored += batch.delete()[0]
    for batch in in_turns(UndoEntry.objects.filter(Q(job=job) | Q(origin=job))):
        batch.delete()
    return restored


def _restore_units(experiment: Experiment, rows: list[AssignmentRow]) -> None:
    if experiment.periods.filter(imported=True).exists():  # whose numbers may have changed
        starts_us = history.period_starts(experiment)
        for row in rows:
            row.period = history.period_at(starts_us, row.exposed_us)
    store_assignments(rows)


def in_turns(rows: QuerySet[Any]) -> Iterator[QuerySet[Any]]:
    """The rows a batch at a time, with gaps for other writers. A batch's work may delete it."""
    ids = np.fromiter(rows.order_by().values_list("pk", flat=True).iterator(), np.int64)
    for start in range(0, len(ids), ROWS_AT_ONCE):
        with taking_turns():
            yield rows.model.objects.filter(pk__in=ids[start : start + ROWS_AT_ONCE].tolist())
