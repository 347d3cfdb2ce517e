"""Undoing an import as a whole. Every step can be taken again, so an undo survives a crash."""

from datetime import datetime

import msgspec
from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from experiments.audit import Kind, record_activity
from experiments.database.change_signal import announce_change
from experiments.design import lifecycle
from experiments.errors import Refused
from experiments.events.removal import undo_observations
from experiments.metrics.editing import delete_metric, why_metric_kept
from experiments.models import Assignment, Conflict, Event, Experiment, Metric, Observation
from experiments.models.imports import Import, UndoEntry
from experiments.serving.unlinking import unlink
from experiments.wording import plural

from . import accounts, following, history, replaced

State = Import.State
MADE_BY_FIRST_RELEASE = (
    "Manyarm 0.1.0 made this import and did not mark its rows, so it cannot be undone. Restore a "
    "backup from before it; or correct observations that have ids with `replace`, undo links one "
    "by one, and import assignments into a new draft."
)


def why_not_undone(job: Import) -> str | None:
    if job.dry_run:
        return "A dry run changes nothing, so there is nothing to undo."
    if hasattr(job, "source"):
        return f"These are the rows of the source {job.source}. Delete that first."
    if job.state == State.UNDONE:
        return "This import has been undone already."
    if job.written_rows and not job.digest:
        return MADE_BY_FIRST_RELEASE
    if job.state in (State.DONE, State.FAILED) and not job.has_written:
        return "This import wrote nothing, so there is nothing to undo."
    return None


def begin_undo(job: Import, actor: str, now: datetime) -> None:
    """An import that is still running stops before its next batch."""
    if reason := why_not_undone(job):
        raise Refused(reason)
    _whole(job).update(state=State.UNDOING, undone_by=actor, updated_at=now, erased=[])
    job.refresh_from_db()


def _whole(job: Import) -> QuerySet[Import]:
    """An import that was cut short and those that finished it are one."""
    first = job.finishes_id or job.pk
    return Import.objects.filter(Q(pk=first) | Q(finishes=first)).exclude(state=State.UNDONE)


def finish_undo(job: Import) -> None:
    parts = list(_whole(job).order_by("-pk"))
    if not parts:
        return
    removed = sum(map(_remove_rows, parts))
    restored = sum(map(replaced.bring_back, parts))
    now = timezone.now()
    for part in parts:
        _forget_events(part)
        if part.experiment_id:
            _reset_experiment(part.experiment_id, job.undone_by, now)
    text = f"Undone: removed {plural(removed, 'row')}"
    text += f", and brought back the {restored:,} that it had replaced." if restored else "."
    later = Import.objects.filter(pk__gt=parts[0].pk, kind=job.kind, dry_run=False)
    overlapping = later.filter(state=State.DONE, duplicate_rows__gt=0, undo_entries__origin=None)
    if removed and (other := overlapping.last()):
        text += (
            f" Import {other.pk} passed over rows that were known. If some were these, import "
            "its file again to have them back."
        )
    with transaction.atomic():
        for part in parts:
            part.refresh_from_db()
            following.reopen_results(part, now)
        _whole(job).update(
            state=State.UNDONE, message=text, notes=[], undone_at=now, updated_at=now
        )
        job.refresh_from_db()
        record_activity(job.experiment, Kind.IMPORT_UNDONE, f"{job}: {text}", job.undone_by, now)


def _remove_rows(job: Import) -> int:
    removed = undo_observations(job.pk)
    for batch in replaced.in_turns(UndoEntry.objects.filter(job=job, origin=None)):
        for entry in batch:
            removed += unlink(entry.unit, entry.label)
        batch.delete()
    if job.experiment_id:
        units = Assignment.objects.filter(experiment=job.experiment_id)
        for batch in replaced.in_turns(units.filter(imported_by=job)):
            removed += replaced.delete_assignments(job.experiment_id, batch)
        accounts.forget_empty_accounts(job.experiment_id)
        enrolled = Exists(units.filter(unit=OuterRef("unit")))
        Conflict.objects.filter(~enrolled, experiment=job.experiment_id).delete()
    return removed


def _forget_events(job: Import) -> None:
    """A name that only this import brought has not arrived after all."""
    for name in job.events:
        if not Observation.objects.filter(event=name).exists():
            Event.objects.filter(name=name).delete()


def _reset_experiment(experiment_id: int, actor: str, now: datetime) -> None:
    experiment = Experiment.objects.filter(pk=experiment_id).first()
    if experiment is None:
        return
    if history.has_units(experiment):
        history.settle(experiment.pk, now)
        return
    # The import that found it empty may be an earlier one, which was undone while others stood.
    imports = Import.objects.filter(experiment=experiment)
    first = imports.filter(before__isnull=False, state__in=Import.WITHDRAWN).last()
    if first is None or first.before is None:
        return
    with transaction.atomic():
        if first.kind == Import.Kind.BUNDLE:
            _delete_bundle(experiment, first.before["new_metrics"], actor, now)
        else:
            with lifecycle.locked(experiment.pk) as experiment:
                history.put_back(experiment, msgspec.convert(first.before, history.Before))
            imports.filter(kind=first.kind).update(before=None)


def _delete_bundle(experiment: Experiment, metrics: list[int], actor: str, now: datetime) -> None:
    record_activity(None, Kind.DELETED, f"Deleted the imported {experiment}.", actor, now)
    experiment.delete()
    announce_change()
    for metric in Metric.objects.filter(pk__in=metrics).order_by("-pk"):  # ratios before parts
        if why_metric_kept(metric) is None:
            delete_metric(metric, actor, now)
