"""A chart's axis of time, at any scale: its marks fall on round moments of the local clock."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from django.utils import dateformat, timezone

DAY, MONTH = timedelta(days=1), timedelta(days=30)
MOST_MARKS = 7
STEPS = (
    *(timedelta(seconds=count) for count in (1, 2, 5, 10, 15, 30)),
    *(timedelta(minutes=count) for count in (1, 2, 5, 10, 15, 30)),
    *(timedelta(hours=count) for count in (1, 2, 3, 6, 12)),
    *(DAY * count for count in (1, 2, 4, 7, 14)),
    *(MONTH * count for count in (1, 2, 3, 6, 12)),
)


def time_axis(moments: Sequence[datetime], launch: datetime) -> dict[str, Any]:
    """The part of a chart's spec that places these moments, the earliest first."""

    def place(moment: datetime) -> float:
        return round((moment.astimezone(UTC) - launch) / DAY, 8)

    first, last = timezone.localtime(moments[0]), timezone.localtime(moments[-1])
    span = moments[-1] - moments[0]
    step = next((step for step in STEPS if span / step < MOST_MARKS), STEPS[-1])
    marks = _marks(first, last, step) or [first]
    label = _labeller(step, one_day=first.date() == last.date())
    title_format = "j M, H:i:s" if span < timedelta(hours=1) else "j M, H:i"
    return {
        "x": [place(moment) for moment in moments],
        "titles": [dateformat.format(timezone.localtime(at), title_format) for at in moments],
        "ticks": {place(mark): label(mark) for mark in marks},
        "xTitle": _title(first, last) if step < DAY else "",
    }


def _marks(first: datetime, last: datetime, step: timedelta) -> list[datetime]:
    midnight = first.replace(hour=0, minute=0, second=0, microsecond=0)
    if step >= MONTH:
        months = range(12 * first.year, 12 * (last.year + 1), step // MONTH)
        marks = [midnight.replace(year=n // 12, month=n % 12 + 1, day=1) for n in months]
    elif step <= timedelta(hours=1):
        # In elapsed time, since an hour that a change of the clocks repeats is still an hour.
        start, end = first.astimezone(UTC), last.astimezone(UTC)
        start -= (first - midnight) % step
        count = (end - start) // step + 1
        marks = [timezone.localtime(start + step * n) for n in range(count)]
    else:
        origin = midnight + DAY if step > DAY and first > midnight else midnight
        marks = [origin + step * n for n in range((last - origin) // step + 1)]
    return [mark for mark in marks if first.timestamp() <= mark.timestamp() <= last.timestamp()]


def _labeller(step: timedelta, one_day: bool) -> Callable[[datetime], str]:
    """Each label stands alone, because a narrow chart leaves some out."""
    if step >= DAY:
        pattern = "M Y" if step >= MONTH else "j M"
    elif step < timedelta(minutes=1):
        pattern = "H:i:s"
    else:
        pattern = "H:i" if one_day else "D H:i"
    return lambda mark: dateformat.format(mark, pattern)


def _title(first: datetime, last: datetime) -> str:
    dates = dict.fromkeys(dateformat.format(moment, "j M") for moment in (first, last))
    return f"{' to '.join(dates)}, {last.tzname()}"
