"""Local times of day as moments in UTC, and when experiments are due an update."""

from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime, time, timedelta
from itertools import count
from zoneinfo import ZoneInfo

from django.conf import settings

from experiments.models import Experiment

HOUR = timedelta(hours=1)
GRACE = timedelta(minutes=30)
DayRule = Callable[[date], bool]


def _occurrences(
    now: datetime, at: time, zone: ZoneInfo, on: DayRule | None, step: int
) -> Iterator[datetime]:
    """One moment a day: the first of a repeated hour, and an hour on for a skipped one."""
    today = now.astimezone(zone).date()
    for offset in count(0, step):
        day = today + timedelta(days=offset)
        if on is None or on(day):
            yield datetime.combine(day, at, zone).astimezone(UTC)


def latest_due(now: datetime, at: time, zone: ZoneInfo, on: DayRule | None = None) -> datetime:
    return next(moment for moment in _occurrences(now, at, zone, on, -1) if moment <= now)


def next_due(now: datetime, at: time, zone: ZoneInfo, on: DayRule | None = None) -> datetime:
    return next(moment for moment in _occurrences(now, at, zone, on, 1) if moment > now)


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


def _behind(moment: datetime) -> Iterator[tuple[int, datetime]]:
    """Live experiments with no update since their last due time. Missed ones fold into one."""
    for cadence in Experiment.Cadence:
        due_at = last_update_due(cadence, moment)
        live = Experiment.objects.filter(
            status__in=Experiment.LIVE, cadence=cadence, started_at__lt=due_at
        )
        for pk in live.exclude(snapshot__taken_at__gte=due_at).values_list("pk", flat=True):
            yield pk, due_at


def due_updates(now: datetime) -> list[tuple[int, datetime]]:
    return list(_behind(now))


def overdue_updates(now: datetime) -> dict[int, datetime]:
    """Experiment id to the due time that it missed. Needs no scheduler to be alive."""
    return dict(_behind(now - GRACE))
