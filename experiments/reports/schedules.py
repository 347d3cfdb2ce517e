"""Making and changing schedules and channels, for the admin and the API alike."""

from collections.abc import Iterable
from datetime import datetime
from urllib.parse import urlsplit

from django.core.exceptions import ValidationError
from django.db import transaction

from experiments.audit import Kind, record_activity
from experiments.models.reports import Channel, Schedule, new_encrypted_secret

from .addresses import parse_addresses
from .channels import kinds

TIMING = ("frequency", "weekday", "day_of_month", "time", "time_zone")
MAX_URL_LENGTH = 2000


def check_schedule(schedule: Schedule, channels: Iterable[Channel]) -> None:
    if schedule.experiment and schedule.tag:
        raise ValidationError({"tag": "Pick an experiment or a tag, not both."})
    if not schedule.addresses and not channels:
        raise ValidationError({"addresses": "Give at least one address or channel."})
    if schedule.frequency == Schedule.Frequency.NEVER and not schedule.alerts:
        raise ValidationError({"alerts": "This would send nothing. Turn alerts on, or pick a day."})
    if schedule.time.tzinfo:
        raise ValidationError({"time": "Give a local time with no offset, and a time_zone."})


@transaction.atomic
def save_schedule(schedule: Schedule, channels: list[Channel], actor: str, now: datetime) -> None:
    try:
        schedule.addresses = parse_addresses(schedule.addresses)
    except ValidationError as error:
        raise ValidationError({"addresses": error.messages}) from None
    schedule.full_clean()
    check_schedule(schedule, channels)
    before = Schedule.objects.select_for_update().filter(pk=schedule.pk).first()
    schedule.active_since = now
    if before:
        schedule.paused = before.paused
        if all(getattr(before, name) == getattr(schedule, name) for name in TIMING):
            schedule.active_since = before.active_since
    schedule.save()
    schedule.channels.set(channels)
    text = f"{'Changed' if before else 'Created'} the schedule {schedule}."
    record_activity(None, Kind.SCHEDULE_SAVED, text, actor, now)


@transaction.atomic
def set_paused(schedule: Schedule, paused: bool, actor: str, now: datetime) -> None:
    """Reports that fell due during a pause are not made up for."""
    changing = Schedule.objects.filter(pk=schedule.pk, paused=not paused)
    if changing.update(paused=paused, active_since=now):
        text = f"{'Paused' if paused else 'Resumed'} the schedule {schedule}."
        record_activity(None, Kind.SCHEDULE_SAVED, text, actor, now)
    schedule.refresh_from_db()


def check_url(url: str) -> None:
    if len(url) > MAX_URL_LENGTH:
        raise ValidationError({"url": f"A URL may have at most {MAX_URL_LENGTH:,} characters."})
    try:
        parts = urlsplit(url)
        host = (parts.hostname or "").encode("idna")
        fits = parts.scheme in ("http", "https") and host and parts.port != 0
    except ValueError:
        fits = False
    if not fits or " " in url or not url.isprintable():
        raise ValidationError({"url": "Give a whole URL, such as https://example.com/hook."})
    if parts.username is not None:
        raise ValidationError({"url": "Leave out the user name and password: they are not sent."})


@transaction.atomic
def save_channel(channel: Channel, actor: str, now: datetime) -> None:
    """The caller checks that `actor` may allow private addresses."""
    if channel.kind not in kinds():
        raise ValidationError({"kind": f"The kind is one of {', '.join(kinds())}."})
    channel.url = channel.url.strip()
    check_url(channel.url)
    channel.full_clean()
    text = f"{'Changed' if channel.pk else 'Created'} the channel {channel}."
    if channel.allow_private:
        text += " It may reach private addresses."
    channel.save()
    record_activity(None, Kind.CHANNEL_SAVED, text, actor, now)


@transaction.atomic
def replace_secret(channel: Channel, actor: str, now: datetime) -> None:
    channel.encrypted_secret = new_encrypted_secret()
    channel.save(update_fields=["encrypted_secret"])
    text = f"Replaced the signing secret of {channel}."
    record_activity(None, Kind.CHANNEL_SAVED, text, actor, now)


@transaction.atomic
def delete_schedule_or_channel(row: Schedule | Channel, actor: str, now: datetime) -> None:
    """What it has sent stays in the history."""
    kind = Kind.SCHEDULE_DELETED if isinstance(row, Schedule) else Kind.CHANNEL_DELETED
    record_activity(None, kind, f"Deleted the {row._meta.verbose_name} {row}.", actor, now)
    row.delete()
