"""When experiments are due an update."""

from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

from django.conf import settings
from django.db.models import Exists, OuterRef, Q

from experiments.jobs.clock import latest_due, next_due
from experiments.models import Experiment
from experiments.models.imports import STALLED_AFTER, Import

HOUR = timedelta(hours=1)
GRACE = timedelta(minutes=30)


def _nightly() -> tuple[time, ZoneInfo]:
    return time(settings.MANYARM_UPDATE_HOUR), ZoneInfo(settings.TIME_ZONE)


def last_update_due(cadence: str, now: datetime) -> datetime:
    if cadence == Experiment.Cadence.HOURLY:
        return now.astimezone(UTC).replace(minute=0, second=0, microsecond=0)
    return latest_due(now, *_nightly())


def next_update_due(cadence: str, now: datetime) -> datetime:
    if cadence == Experiment.Cadence.HOURLY:
        return last_update_due(cadence, now) + HOUR
    return next_due(now, *_nightly())


def due_updates(now: datetime) -> list[tuple[int, datetime]]:
    """Live experiments with no update since their last due time. Missed ones fold into one."""
    due = []
    for cadence in Experiment.Cadence:
        due_at = last_update_due(cadence, now)
        live = Experiment.objects.filter(
            status__in=Experiment.LIVE, cadence=cadence, started_at__lt=due_at
        )
        # A history's observations are imported after its assignments, so it starts as if then.
        adopted = Import.objects.filter(
            experiment=OuterRef("pk"),
            kind=Import.Kind.ASSIGNMENTS,
            before__isnull=False,
            updated_at__range=(due_at - HOUR, now + GRACE),
        )
        behind = live.filter(~Exists(adopted)).exclude(snapshot__taken_at__gte=due_at)
        due += [(pk, due_at) for pk in behind.values_list("pk", flat=True)]
    return due


def awaits_import(experiment_id: int, now: datetime) -> bool:
    """Whether an import that may bear on it is half written, or half undone."""
    changing = Import.objects.filter(
        state__in=(Import.State.WRITING, Import.State.UNDOING), updated_at__gt=now - STALLED_AFTER
    )
    others = Q(kind=Import.Kind.ASSIGNMENTS) & ~Q(experiment=experiment_id)
    return changing.exclude(others).exists()


def overdue_updates(now: datetime) -> dict[int, datetime]:
    """Experiment id to the due time that it missed. Needs no scheduler to be alive."""
    return dict(due_updates(now - GRACE))
