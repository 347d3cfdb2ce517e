"""Local times of day as moments in UTC."""

from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime, time, timedelta
from itertools import count
from zoneinfo import ZoneInfo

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
