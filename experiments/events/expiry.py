"""Deleting raw rows that are past the retention period and that no experiment still needs."""

from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.contrib.sessions.models import Session
from django.db import transaction
from django.db.models import Exists, F, OuterRef, QuerySet

from experiments.audit import Kind, record_activity
from experiments.database.turns import taking_turns
from experiments.durations import ALWAYS_ON_HISTORY_US
from experiments.jobs import runs
from experiments.metrics.ledger import Ledger, least_memory
from experiments.metrics.tallies.specs import HISTORY_US
from experiments.models import Account, Assignment, Conflict, Experiment, LinkedId, Observation, Run
from experiments.models.fields import from_microseconds, to_microseconds
from experiments.models.imports import UndoEntry
from experiments.models.sources import Source
from experiments.results import cadence
from experiments.results.arrival import needs_from_us

ACTOR = "Retention"
ROWS_AT_ONCE = 2_000


def expire(days: int, now: datetime) -> None:
    """Results are untouched, as they are read from snapshots."""
    cutoff = now - timedelta(days=days)
    # A stopped experiment still needs its rows until its final figures have been taken, and its
    # slow metrics have come in.
    finished = Experiment.objects.filter(
        status=Experiment.Status.CONCLUDED,
        concluded_at__lt=cutoff,
        snapshot__taken_at__gte=F("concluded_at"),
        is_followed=False,
    )
    for experiment in list(finished):
        _expire_assignments(experiment, days, now)
    for experiment in list(Experiment.objects.filter(hold_us__isnull=False, concluded_at=None)):
        _expire_draws(experiment, min(cutoff, now - least_memory(experiment)))
    kept = Experiment.objects.exclude(pk__in=finished).values_list("pk", "started_at")
    # Of any event, since a metric can be added later.
    floor_us = min([to_microseconds(cutoff), *(needs_from_us(*row, now) for row in kept)])
    floor = from_microseconds(floor_us)
    trimmed = Source.objects.filter(kind=Source.Kind.OBSERVATIONS, complete_from__lt=floor)
    trimmed.update(complete_from=floor)
    _delete_observations(Observation.with_removed.filter(occurred_us__lt=floor_us))
    if floor < cutoff:
        _delete_observations(_of_outsiders([pk for pk, _ in kept], cutoff, now))
    while _delete_some(UndoEntry.objects.filter(time_us__lt=floor_us)):
        pass


def _expire_draws(experiment: Experiment, cutoff: datetime) -> None:
    """An always-on experiment never finishes, so its assignments go one by one as they age."""
    old = Assignment.objects.filter(experiment=experiment, exposed_us__lt=to_microseconds(cutoff))
    # Updates have let them go already, unless none has run or the retention was shortened.
    is_tallied = old.filter(period__gte=Ledger.of(experiment).first_period).exists()
    while _delete_some(old):
        pass
    if is_tallied:
        Experiment.objects.filter(pk=experiment.pk).update(
            erasures=F("erasures") + 1, revision=F("revision") + 1
        )


def _of_outsiders(
    experiment_ids: list[int], cutoff: datetime, now: datetime
) -> QuerySet[Observation]:
    """A long experiment holds the old rows of its own people, and not everyone's.

    A source's rows stay, since it vouches for having given all of them back to a time.
    """
    units = Assignment.objects.filter(experiment__in=experiment_ids)
    enrolled = Exists(units.filter(unit=OuterRef("unit")))
    same_person = LinkedId.objects.filter(enrolled, person=OuterRef("person"))
    linked = Exists(LinkedId.objects.filter(Exists(same_person), unit=OuterRef("unit")))
    pulled = Exists(Source.objects.filter(record=OuterRef("imported_by")))
    old = Observation.with_removed.filter(occurred_us__lt=to_microseconds(cutoff))
    for start_us, end_us in _histories_of_newcomers(now):
        old = old.exclude(occurred_us__range=(start_us, end_us))
    return old.filter(~enrolled, ~linked, ~pulled)


def _histories_of_newcomers(now: datetime) -> set[tuple[int, int]]:
    """Anyone may yet be enrolled, and their history read. By account, it ends at the launch."""
    spans = set()
    for experiment in Experiment.objects.filter(concluded_at=None):
        launch = experiment.started_at if experiment.randomise_by else None
        end_us = to_microseconds(launch or now)
        history_us = ALWAYS_ON_HISTORY_US if experiment.is_always_on else HISTORY_US
        spans.add((end_us - history_us, end_us))
    return spans


def _delete_observations(rows: QuerySet[Observation]) -> None:
    last = 0
    while ids := _delete_some(rows.filter(pk__gt=last).order_by("pk")):
        last = ids[-1]


def _expire_assignments(experiment: Experiment, days: int, now: datetime) -> None:
    assignments = Assignment.objects.filter(experiment=experiment)
    if experiment.expired_at is None and assignments.exists():
        text = f"Deleted the raw rows, {days} days after the end. The results stay as they are."
        with transaction.atomic():
            Experiment.objects.filter(pk=experiment.pk).update(expired_at=now)
            record_activity(experiment, Kind.EXPIRED, text, ACTOR, now)
    experiment.tallies.all().delete()
    for model in (Assignment, Account, Conflict):
        while _delete_some(model.objects.filter(experiment=experiment)):
            pass


def _delete_some(rows: QuerySet[Any]) -> list[int]:
    ids = list(rows.values_list("pk", flat=True)[:ROWS_AT_ONCE])
    if ids:
        with taking_turns():
            rows.model._base_manager.filter(pk__in=ids).delete()
    return ids


def _work(run: Run, now: datetime) -> None:
    Session.objects.filter(expire_date__lt=now).delete()
    if settings.MANYARM_RETENTION_DAYS:
        expire(settings.MANYARM_RETENTION_DAYS, now)


def _due(now: datetime) -> list[tuple[int, datetime]]:
    return [(0, cadence.last_update_due(Experiment.Cadence.NIGHTLY, now))]


JOBS = (runs.Job("retention", _work, due=_due),)
