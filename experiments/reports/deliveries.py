"""Keeping a message, and getting it to each recipient apart from the others."""

import logging
import traceback
import uuid
from collections.abc import Iterable
from datetime import datetime, timedelta

import msgspec
from django.conf import settings
from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet

from experiments.errors import Refused
from experiments.jobs import runs
from experiments.models import Run
from experiments.models.encryption import WrongKey
from experiments.models.reports import Channel, Delivery, Message, Schedule

from . import mail
from .addresses import topic_of, unsubscribed
from .channels import kinds
from .content import Content, content_of

DELIVER = "deliver"
MAX_ATTEMPTS = 12
KEEP_MESSAGES = timedelta(days=400)
KEEP_ERRORS = 30
NO_MAIL_SERVER = "No mail server is set (EMAIL_URL), so this was kept here and not sent."
UNSUBSCRIBED = "This address has unsubscribed."
NOBODY = "The experiment has no owner with an email address, and no schedule sends its alerts."
State = Delivery.State
logger = logging.getLogger(__name__)


@transaction.atomic
def keep_message(
    content: Content,
    addresses: Iterable[str] = (),
    channels: Iterable[Channel] = (),
    *,
    now: datetime,
    key: str | None = None,
    schedule: Schedule | None = None,
    queue: bool = True,
) -> list[Delivery]:
    """Store the message and its deliveries, unless one with this key is stored already.

    They are queued for a worker in the same transaction, so that no crash comes between.
    """
    message, new = Message.objects.get_or_create(
        key=key or str(uuid.uuid4()),
        defaults={
            "kind": content.kind,
            "schedule": schedule,
            "created_at": now,
            "subject": content.subject,
            "content": msgspec.json.decode(msgspec.json.encode(content)),
        },
    )
    if not new:
        return []
    deliveries = [Delivery(recipient=address) for address in addresses]
    deliveries += [Delivery(via=one.kind, recipient=one.name, channel=one) for one in channels]
    if not deliveries:
        deliveries = [Delivery()]
    for delivery in deliveries:
        delivery.message, delivery.queued_at = message, now
    for delivery in Delivery.objects.bulk_create(deliveries):
        if obstacle := _obstacle(delivery):
            _note(delivery, State.NOT_SENT, obstacle, now)
        elif queue:
            runs.request(DELIVER, delivery.pk, now)
    return deliveries


@transaction.atomic
def send_again(delivery: Delivery, now: datetime) -> None:
    if obstacle := _obstacle(delivery):
        raise Refused(obstacle)
    if _retry_now(delivery, now):
        return
    unsent = Delivery.objects.filter(pk=delivery.pk, state__in=[State.FAILED, State.NOT_SENT])
    if not unsent.update(state=State.WAITING, queued_at=now):
        raise Refused("Only a delivery that failed or was not sent can be sent again.")
    delivery.refresh_from_db()
    runs.request(DELIVER, delivery.pk, delivery.queued_at)


def _retry_now(delivery: Delivery, now: datetime) -> bool:
    """Bring a waiting retry forward. A new run could overlap it, and send the message twice."""
    retries = Run.objects.filter(
        job=DELIVER, subject=delivery.pk, state=Run.State.WAITING, attempts__gt=0
    )
    if run_ids := list(retries.values_list("pk", flat=True)):
        transaction.on_commit(lambda: runs.nudge(run_ids))
    return bool(retries.update(available_at=now))


def deliver(run: Run, now: datetime) -> None:
    waiting = Delivery.objects.filter(pk=run.subject, state=State.WAITING, queued_at=run.due_at)
    if delivery := waiting.first():
        attempt(delivery, now, last=run.attempts >= MAX_ATTEMPTS)


def attempt(delivery: Delivery, now: datetime, *, last: bool) -> None:
    """Try once and record the outcome. A failure is raised again, for the run to record."""
    if obstacle := _obstacle(delivery):
        _note(delivery, State.NOT_SENT, obstacle, now)
        return
    delivery.attempts += 1
    delivery.save(update_fields=["attempts"])  # first, so that one cut short by a crash counts
    try:
        _send(delivery)
    except (runs.TryAgain, runs.GiveUp) as error:
        over = last or isinstance(error, runs.GiveUp)
        _note(delivery, State.FAILED if over else State.WAITING, str(error), now)
        raise
    delivery.state, delivery.sent_at = State.SENT, now
    delivery.save(update_fields=["state", "sent_at"])


def due_tidying(now: datetime) -> list[tuple[int, datetime]]:
    hour = now.replace(minute=0, second=0, microsecond=0)
    return [(0, hour)] if _stranded(now).exists() or _expired(now).exists() else []


def tidy(run: Run, now: datetime) -> None:
    with transaction.atomic():
        for delivery in _stranded(now).select_for_update():
            _note(delivery, State.FAILED, "The process that was sending this was stopped.", now)
    _expired(now).only("pk").delete()


def _stranded(now: datetime) -> QuerySet[Delivery]:
    """Waiting for nothing: a worker died on every attempt, or `manyarm report` was killed."""
    open_run = Run.objects.filter(job=DELIVER, subject=OuterRef("pk"), state__in=Run.OPEN)
    long_ago = now - timedelta(hours=1)
    return Delivery.objects.filter(~Exists(open_run), state=State.WAITING, queued_at__lt=long_ago)


def _expired(now: datetime) -> QuerySet[Message]:
    return Message.objects.filter(created_at__lt=now - KEEP_MESSAGES)


def _obstacle(delivery: Delivery) -> str | None:
    if delivery.via != Delivery.EMAIL:
        return None if delivery.channel else "The channel has been deleted."
    if not delivery.recipient:
        return "This schedule has no recipient left." if delivery.message.schedule_id else NOBODY
    if unsubscribed([delivery.recipient], topic_of(delivery.message)):
        return UNSUBSCRIBED
    return None if settings.MANYARM_SENDS_EMAIL else NO_MAIL_SERVER


def _send(delivery: Delivery) -> None:
    try:
        content = content_of(delivery.message)
        if delivery.channel:
            kinds()[delivery.channel.kind].send(delivery.channel, content, delivery)
        else:
            mail.send(content, delivery)
    except (runs.TryAgain, runs.GiveUp):
        raise
    except WrongKey as error:
        raise runs.TryAgain(str(error)) from None
    except Exception as error:
        # The place and the type, but not the text, which may quote a URL or a password.
        name = type(error).__name__
        logger.error("%s\n%s", name, "".join(traceback.format_tb(error.__traceback__)))
        raise runs.TryAgain(f"An unexpected {name}. The log has its place.") from None


def _note(delivery: Delivery, state: str, text: str, now: datetime) -> None:
    delivery.state = state
    delivery.errors = [*delivery.errors, {"at": now.isoformat(), "text": text}][-KEEP_ERRORS:]
    delivery.save(update_fields=["state", "errors"])
