"""Queries on users' own databases, and what has been pulled from them."""

from datetime import timedelta

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.utils import timezone

from .imports import Import

MAX_QUERY_LENGTH = 50_000
# What a pull may spend between two signs of life, beyond its query's time limit.
SILENCE = timedelta(minutes=2)


def _between(low: int, high: int) -> list[MinValueValidator | MaxValueValidator]:
    return [MinValueValidator(low), MaxValueValidator(high)]


class Source(models.Model):
    """A SELECT on a connection that the operator has named. No credential is stored."""

    class Kind(models.TextChoices):
        OBSERVATIONS = "observations"
        ASSIGNMENTS = "assignments"
        LINKS = "links", "Links between ids"

    key = models.SlugField(max_length=100, unique=True)
    connection = models.CharField(max_length=100)
    kind = models.CharField(max_length=20, choices=Kind, default=Kind.OBSERVATIONS)
    query = models.TextField(max_length=MAX_QUERY_LENGTH)
    experiment = models.ForeignKey(
        "Experiment", models.CASCADE, null=True, blank=True, related_name="sources"
    )
    time_zone = models.CharField(max_length=100, default="UTC")
    live = models.BooleanField(default=False, help_text="Rows are there as soon as they happen.")
    usual_delay_hours = models.IntegerField(default=6, validators=_between(1, 24 * 31))
    look_back_days = models.IntegerField(default=7, validators=_between(1, 366))
    every_hours = models.IntegerField(default=6, validators=_between(1, 24 * 7))
    time_limit_seconds = models.IntegerField(default=600, validators=_between(1, 6 * 3600))
    version = models.PositiveIntegerField(default=0, editable=False)

    # Its rows are marked as this import's. Once the source is deleted, that can be undone.
    record = models.OneToOneField(Import, models.PROTECT, editable=False, related_name="source")
    events = models.JSONField(default=list, editable=False)
    # Those of its events that also come another way, and so may be stored already.
    shared_events = models.JSONField(default=list, editable=False)
    has_ids = models.BooleanField(default=True, editable=False)
    # Every row that is dated between these two has been pulled.
    complete_from = models.DateTimeField(null=True, editable=False)
    complete_through = models.DateTimeField(null=True, editable=False)
    # The only pull that may write. A later one takes its place, so none waits for a dead one.
    last_pull = models.ForeignKey(
        "Pull", models.SET_NULL, null=True, editable=False, related_name="+"
    )

    class Meta:
        ordering = ["key"]

    def __str__(self) -> str:
        return self.key


class Pull(models.Model):
    class State(models.TextChoices):
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"
        CUT_SHORT = "cut_short"

    source = models.ForeignKey(Source, models.CASCADE, related_name="pulls")
    state = models.CharField(max_length=10, choices=State, default=State.RUNNING)
    started_at = models.DateTimeField()
    updated_at = models.DateTimeField()
    progress = models.FloatField(default=0)
    read_rows = models.BigIntegerField(default=0)
    new_rows = models.BigIntegerField(default=0)
    changed_rows = models.BigIntegerField(default=0)
    removed_rows = models.BigIntegerField(default=0)
    bad_rows = models.BigIntegerField(default=0)
    faults = models.JSONField(default=list, help_text="Why the first bad rows were left out.")
    error = models.TextField(blank=True)

    class Meta:
        ordering = ["-id"]
        default_permissions = ()

    def __str__(self) -> str:
        return f"Pull {self.pk}"

    @property
    def seconds(self) -> float:
        return (self.updated_at - self.started_at).total_seconds()

    @property
    def is_alive(self) -> bool:
        patience = timedelta(seconds=self.source.time_limit_seconds) + SILENCE
        return self.state == self.State.RUNNING and timezone.now() - self.updated_at < patience


class ErasedId(models.Model):
    """An id that no source may bring back, as a salted hash. All rows share the first's salt."""

    salt = models.CharField(max_length=32)
    digest = models.CharField(max_length=32, unique=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Erased id {self.pk}"
