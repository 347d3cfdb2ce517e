"""When experiments are due an update."""

from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

from django.conf import settings
from django.db.models import Exists, OuterRef, Q, QuerySet

from experiments.durations import SHORT_DAYS, is_short
from experiments.jobs.clock import latest_due, next_due
from experiments.models import Experiment
from experiments.models.imports import STALLED_AFTER, Import

Cadence = Experiment.Cadence
MINUTE, HOUR = timedelta(minutes=1), timedelta(hours=1)
GRACE, MINUTELY_GRACE = timedelta(minutes=30), timedelta(minutes=10)
# Short tests that are updated each minute, as headlines are.
QUICK = Q(cadence=Cadence.MINUTELY, max_days__lte=SHORT_DAYS)


def is_quick(experiment: Experiment) -> bool:
    return experiment.cadence == Cadence.MINUTELY and is_short(experiment.max_days)


def _nightly() -> tuple[time, ZoneInfo]:
    return time(settings.MANYARM_UPDATE_HOUR), ZoneInfo(settings.TIME_ZONE)


def last_update_due(cadence: str, now: datetime) -> datetime:
    """For the cadences that follow the clock."""
    if cadence == Cadence.HOURLY:
        return now.astimezone(UTC).replace(minute=0, second=0, microsecond=0)
    return latest_due(now, *_nightly())


def last_minute_due(started_at: datetime, now: datetime) -> datetime:
    return now - (now - started_at) % MINUTE


def next_update_due(experiment: Experiment, now: datetime) -> datetime:
    if experiment.cadence == Cadence.MINUTELY:
        return last_minute_due(experiment.started_at or now, now) + MINUTE
    if experiment.cadence == Cadence.HOURLY:
        return last_update_due(Cadence.HOURLY, now) + HOUR
    return next_due(now, *_nightly())


def is_minutely_turn(experiment: Experiment, due_at: datetime) -> bool:
    """Whether an update that is due then is the scheduled one, and not one that was asked for."""
    if experiment.cadence != Cadence.MINUTELY or experiment.status not in Experiment.LIVE:
        return False
    return last_minute_due(experiment.started_at or due_at, due_at) == due_at


def not_updated_since(moment: datetime | OuterRef) -> QuerySet[Experiment]:
    """A final update is dated at the stop, and one that follows an import is not `checked_at`."""
    return Experiment.objects.exclude(snapshot__taken_at__gte=moment).exclude(
        cadence=Cadence.MINUTELY, status__in=Experiment.LIVE, checked_at__gte=moment
    )


def due_updates(now: datetime) -> list[tuple[int, datetime]]:
    """Live experiments with no update since their last due time. Missed ones fold into one."""
    # Every minute has its turn, though the last one's update may have run a little way into it.
    return _due_by_the_clock(now) + _due_by_the_minute(now, not_updated_since(now))


def _due_by_the_clock(now: datetime) -> list[tuple[int, datetime]]:
    due = {one.value: last_update_due(one, now) for one in (Cadence.NIGHTLY, Cadence.HOURLY)}
    nightly, hourly = (_scheduled(not_updated_since(at), one, at, now) for one, at in due.items())
    return [(pk, due[cadence]) for pk, cadence in (nightly | hourly).values_list("pk", "cadence")]


def _due_by_the_minute(now: datetime, among: QuerySet[Experiment]) -> list[tuple[int, datetime]]:
    starts = _scheduled(among, Cadence.MINUTELY, now, now).values_list("pk", "started_at")
    return [(pk, last_minute_due(started_at or now, now)) for pk, started_at in starts]


def _scheduled(
    among: QuerySet[Experiment], cadence: str, due_at: datetime, now: datetime
) -> QuerySet[Experiment]:
    # A history's observations are imported after its assignments, so it starts as if then.
    adopted = Import.objects.filter(
        experiment=OuterRef("pk"),
        kind=Import.Kind.ASSIGNMENTS,
        before__isnull=False,
        updated_at__range=(due_at - HOUR, now + GRACE),
    )
    live = among.filter(status__in=Experiment.LIVE, cadence=cadence, started_at__lt=due_at)
    return live.filter(~Exists(adopted))


def awaits_import(experiment_id: int, now: datetime) -> bool:
    """Whether an import that may bear on it is half written, or half undone."""
    changing = Import.objects.filter(
        state__in=(Import.State.WRITING, Import.State.UNDOING), updated_at__gt=now - STALLED_AFTER
    )
    others = Q(kind=Import.Kind.ASSIGNMENTS) & ~Q(experiment=experiment_id)
    return changing.exclude(others).exists()


def overdue_updates(now: datetime) -> dict[int, datetime]:
    """Experiment id to the due time that it missed. Needs no scheduler to be alive."""
    lately = now - MINUTELY_GRACE
    minutely = _due_by_the_minute(lately, not_updated_since(lately))
    return dict(_due_by_the_clock(now - GRACE) + minutely)
