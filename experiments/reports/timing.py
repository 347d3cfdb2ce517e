"""When a schedule is due."""

from calendar import monthrange
from datetime import date, datetime, timedelta
from functools import partial
from zoneinfo import ZoneInfo

from django.contrib.humanize.templatetags.humanize import ordinal

from experiments.jobs.clock import latest_due, next_due
from experiments.models.reports import Schedule

Frequency = Schedule.Frequency


def last_report_due(schedule: Schedule, now: datetime) -> datetime | None:
    """Only the latest, so that reports missed in an outage fold into one."""
    if schedule.paused or schedule.frequency == Frequency.NEVER:
        return None
    due_at = latest_due(now, schedule.time, ZoneInfo(schedule.time_zone), partial(_on, schedule))
    return due_at if due_at >= schedule.active_since else None


def next_report_due(schedule: Schedule, now: datetime) -> datetime | None:
    if schedule.paused or schedule.frequency == Frequency.NEVER:
        return None
    return next_due(now, schedule.time, ZoneInfo(schedule.time_zone), partial(_on, schedule))


def due_reports(now: datetime) -> list[tuple[int, datetime]]:
    schedules = Schedule.objects.filter(paused=False).defer("addresses")
    return [(one.pk, due_at) for one in schedules if (due_at := last_report_due(one, now))]


def span(schedule: Schedule) -> timedelta:
    """How far back a schedule's first report looks."""
    return timedelta(days={"daily": 1, "monthly": 31}.get(schedule.frequency, 7))


def describe_timing(schedule: Schedule) -> str:
    if schedule.frequency == Frequency.NEVER:
        return "Alerts only"
    days = {
        "daily": "Daily",
        "weekly": f"{schedule.get_weekday_display()}s",
        "monthly": f"Monthly on the {ordinal(schedule.day_of_month)}",
    }
    return f"{days[schedule.frequency]} at {schedule.time:%H:%M}, {schedule.time_zone}"


def _on(schedule: Schedule, day: date) -> bool:
    if schedule.frequency == Frequency.WEEKLY:
        return day.isoweekday() == schedule.weekday
    if schedule.frequency == Frequency.MONTHLY:
        return day.day == min(schedule.day_of_month, monthrange(day.year, day.month)[1])
    return True
