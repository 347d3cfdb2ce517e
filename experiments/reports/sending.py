"""Sending a schedule's report, when it is due or at once, and a channel's test message."""

from datetime import datetime

from django.conf import settings

from experiments.jobs import runs
from experiments.models import Run
from experiments.models.reports import Channel, Delivery, Schedule
from experiments.results.cadence import GRACE

from .content import Content
from .deliveries import keep_message
from .digests import digest_for
from .timing import last_report_due


def send_report(schedule: Schedule, now: datetime, key: str | None = None) -> list[Delivery]:
    content, channels = digest_for(schedule, now), schedule.channels.all()
    return keep_message(content, schedule.addresses, channels, now=now, key=key, schedule=schedule)


def send_due_report(run: Run, now: datetime) -> None:
    schedule = Schedule.objects.filter(pk=run.subject).first()
    # It may have been paused, moved or overtaken by the next one since this run was recorded.
    if schedule and last_report_due(schedule, now) == run.due_at:
        if _awaits_updates(run, now):
            raise runs.NotYet
        send_report(schedule, now, f"report:{schedule.pk}:{run.due_at.timestamp():.0f}")


def _awaits_updates(report: Run, now: datetime) -> bool:
    """Updates that were planned with it, as after downtime, would leave its figures a day old."""
    updates = Run.objects.filter(job=runs.UPDATE, state__in=Run.OPEN, error="", pk__lt=report.pk)
    latest = updates.order_by("due_at").last()
    if latest is None:
        return False
    # If workers have been finishing other work for that long, it is stuck: the report must say so.
    return not Run.objects.filter(finished_at__range=(latest.due_at, now - GRACE)).exists()


def send_test(channel: Channel, now: datetime) -> list[Delivery]:
    content = Content(
        kind="test",
        title="A test from Manyarm",
        summary=f"The channel {channel} works.",
        at=now,
        time_zone=settings.TIME_ZONE,
    )
    return keep_message(content, channels=[channel], now=now)
