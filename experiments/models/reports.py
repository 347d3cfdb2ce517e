"""Who gets reports and alerts, what was sent, and read-only links."""

import base64
import secrets
import uuid
from datetime import datetime, time
from functools import cache
from urllib.parse import urlsplit
from zoneinfo import available_timezones

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.utils import timezone

from .encryption import WrongKey, decrypt, encrypt


def new_signing_secret() -> str:
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()


def new_encrypted_secret() -> str:
    return encrypt(new_signing_secret())


def new_token() -> str:
    return secrets.token_urlsafe(24)


def server_zone() -> str:
    return settings.TIME_ZONE


@cache
def zone_names() -> list[str]:
    return sorted(available_timezones() - {"localtime", "Factory"})


def validate_zone(name: str) -> None:
    if name not in zone_names():
        raise ValidationError(f"{name!r} is not a time zone. Use a name such as Europe/Paris.")


class Channel(models.Model):
    """A Slack or webhook address. `kind` names a module of `experiments.reports.channels`."""

    name = models.CharField(max_length=200, unique=True)
    kind = models.CharField(max_length=30)
    encrypted_url = models.TextField(editable=False)
    encrypted_secret = models.TextField(default=new_encrypted_secret, editable=False)
    allow_private = models.BooleanField(
        "allow private addresses",
        default=False,
        help_text="Lets this channel reach your own network or this machine. "
        "Only an administrator can turn it on.",
    )

    class Meta:
        ordering = ["name"]
        permissions = [("allow_private_channel", "Can let a channel reach private addresses")]

    def __str__(self) -> str:
        return self.name

    @property
    def url(self) -> str:
        return decrypt(self.encrypted_url) if self.encrypted_url else ""

    @url.setter
    def url(self, url: str) -> None:
        self.encrypted_url = encrypt(url)

    @property
    def secret(self) -> str:
        return decrypt(self.encrypted_secret)

    @property
    def key_problem(self) -> str:
        """Why this host cannot read what it needs to send, if it cannot."""
        try:
            if self.url and self.kind == "webhook":
                decrypt(self.encrypted_secret)
        except WrongKey as error:
            return str(error)
        return ""

    @property
    def host(self) -> str:
        """The one part of the URL that is shown, on the channel's own page."""
        return "" if self.key_problem else urlsplit(self.url).hostname or ""


class Schedule(models.Model):
    """When a report goes out, what it covers and who gets it."""

    class Frequency(models.TextChoices):
        DAILY = "daily"
        WEEKLY = "weekly"
        MONTHLY = "monthly"
        NEVER = "never", "Never: alerts only"

    class Weekday(models.IntegerChoices):
        MONDAY = 1
        TUESDAY = 2
        WEDNESDAY = 3
        THURSDAY = 4
        FRIDAY = 5
        SATURDAY = 6
        SUNDAY = 7

    name = models.CharField(max_length=200, help_text="The title of the report.")
    frequency = models.CharField(max_length=10, choices=Frequency, default=Frequency.WEEKLY)
    weekday = models.PositiveSmallIntegerField(choices=Weekday, default=Weekday.MONDAY)
    day_of_month = models.PositiveSmallIntegerField(
        default=1,
        validators=[MinValueValidator(1), MaxValueValidator(31)],
        help_text="A shorter month uses its last day.",
    )
    time = models.TimeField(default=time(9))
    time_zone = models.CharField(max_length=64, default=server_zone, validators=[validate_zone])
    # Neither may become null by a deletion, which would widen the report to everything.
    experiment = models.ForeignKey(
        "Experiment", models.CASCADE, null=True, blank=True, related_name="schedules"
    )
    tag = models.ForeignKey("Tag", models.PROTECT, null=True, blank=True, related_name="schedules")
    addresses = models.JSONField(default=list, blank=True)
    channels = models.ManyToManyField(Channel, blank=True, related_name="schedules")
    alerts = models.BooleanField(
        "also send alerts",
        default=False,
        help_text="Verdicts, retired arms, health problems and failed updates, as they happen. "
        "An experiment's owner gets these anyway.",
    )
    paused = models.BooleanField(default=False, editable=False)
    # Set on resuming and on a change of timing, so that no earlier due time is made up for.
    active_since = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        ordering = ["name", "id"]

    def __str__(self) -> str:
        return self.name


class Message(models.Model):
    """One report or alert. Its content is fixed here, so that every attempt says the same."""

    key = models.CharField(max_length=255, unique=True, help_text="Makes it happen once.")
    kind = models.CharField(max_length=30)
    schedule = models.ForeignKey(Schedule, models.SET_NULL, null=True, related_name="messages")
    created_at = models.DateTimeField(db_index=True)
    subject = models.TextField()
    content = models.JSONField()

    def __str__(self) -> str:
        return self.subject


class Delivery(models.Model):
    """One message to one recipient: an email address, or a channel's name."""

    class State(models.TextChoices):
        WAITING = "waiting"
        SENT = "sent"
        FAILED = "failed"
        NOT_SENT = "not_sent", "Not sent"

    EMAIL = "email"

    uuid = models.UUIDField(default=uuid.uuid4, unique=True)
    message = models.ForeignKey(Message, models.CASCADE, related_name="deliveries")
    via = models.CharField(max_length=30, default=EMAIL)
    recipient = models.CharField(max_length=254, blank=True)
    channel = models.ForeignKey(Channel, models.SET_NULL, null=True, related_name="deliveries")
    state = models.CharField(max_length=10, choices=State, default=State.WAITING, db_index=True)
    queued_at = models.DateTimeField()
    sent_at = models.DateTimeField(null=True)
    attempts = models.PositiveIntegerField(default=0)
    errors = models.JSONField(default=list, help_text="Each has `at` and `text`, oldest first.")

    class Meta:
        ordering = ["-id"]
        verbose_name_plural = "deliveries"

    def __str__(self) -> str:
        return f"Delivery to {self.recipient or 'nobody'}"

    @property
    def error(self) -> str:
        return self.errors[-1]["text"] if self.errors and self.state != self.State.SENT else ""


class Unsubscription(models.Model):
    """An address that wants no email on a topic: "all", "alerts", or a schedule's id."""

    address = models.CharField(max_length=254)
    topic = models.CharField(max_length=20)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["address", "topic"], name="unsubscription_once")
        ]

    def __str__(self) -> str:
        return f"{self.address} from {self.topic}"


class ShareLink(models.Model):
    """Lets whoever holds it read one experiment's results, with no account."""

    experiment = models.ForeignKey("Experiment", models.CASCADE, related_name="share_links")
    token = models.CharField(max_length=64, unique=True, default=new_token)
    label = models.CharField(max_length=200, blank=True)
    created_by = models.CharField(max_length=255)
    created_at = models.DateTimeField()
    expires_at = models.DateTimeField()
    revoked_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return self.label or f"Link {self.pk}"

    def is_open(self, now: datetime) -> bool:
        return self.revoked_at is None and now < self.expires_at
