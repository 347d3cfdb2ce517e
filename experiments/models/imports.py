from datetime import timedelta

from django.conf import settings
from django.db import models
from django.utils import timezone

from .fields import IdField

STALLED_AFTER = timedelta(minutes=10)
KEEP_UPLOADS = timedelta(days=1)


class Upload(models.Model):
    """A user's file, kept in the database for a day so that any host can read it."""

    name = models.CharField(max_length=255)
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, null=True, related_name="+")
    created_at = models.DateTimeField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.name


class UploadPart(models.Model):
    upload = models.ForeignKey(Upload, models.CASCADE, related_name="parts")
    data = models.BinaryField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Part {self.pk}"


class Import(models.Model):
    """One attempt to import a file, or a dry run of one."""

    class Kind(models.TextChoices):
        OBSERVATIONS = "observations"
        ASSIGNMENTS = "assignments"
        LINKS = "links", "Links between ids"
        BUNDLE = "bundle", "An exported experiment (zip)"

    class State(models.TextChoices):
        WAITING = "waiting"
        CHECKING = "checking"
        WRITING = "writing"
        DONE = "done"
        FAILED = "failed"
        UNDOING = "undoing"
        UNDONE = "undone"

    OPEN = (State.WAITING, State.CHECKING, State.WRITING)
    WITHDRAWN = (State.UNDOING, State.UNDONE)

    name = models.CharField("file", max_length=255)
    kind = models.CharField(max_length=20, choices=Kind)
    experiment = models.ForeignKey("Experiment", models.SET_NULL, null=True, related_name="+")
    upload = models.ForeignKey(Upload, models.SET_NULL, null=True, related_name="imports")
    options = models.JSONField(default=dict)
    dry_run = models.BooleanField(default=False)
    skip_bad_rows = models.BooleanField(default=False)
    actor = models.CharField("by", max_length=255)
    created_at = models.DateTimeField("started")

    state = models.CharField(max_length=10, choices=State, default=State.WAITING)
    updated_at = models.DateTimeField()
    progress = models.FloatField(default=0)
    new_rows = models.BigIntegerField(default=0)
    duplicate_rows = models.BigIntegerField(default=0)
    bad_rows = models.BigIntegerField(default=0)
    written_rows = models.BigIntegerField(default=0)
    faults = models.JSONField(default=list, help_text="The first bad rows, as {line, cause}.")
    notes = models.JSONField(default=list)
    message = models.TextField(blank=True)
    question = models.CharField(max_length=30, blank=True, help_text="The option that it asks for.")
    zero_rows = models.BigIntegerField(
        default=0, help_text="Left out, as the event did not happen."
    )
    replaced_rows = models.BigIntegerField(default=0)

    # The file's SHA-256, once it has begun to write. 0.1.0 kept none, and marked no rows.
    digest = models.CharField(max_length=64, blank=True, db_index=True)
    events = models.JSONField(default=list, help_text="The names that its observations have.")
    finishes = models.ForeignKey("self", models.SET_NULL, null=True, related_name="+")
    before = models.JSONField(null=True, help_text="Its experiment, if that had no units yet.")
    # Digests of the ids that were erased while it ran. They are dropped as it ends.
    erased = models.JSONField(default=list)
    undone_by = models.CharField(max_length=255, blank=True)
    undone_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-id"]
        default_permissions = ("add", "view")

    def __str__(self) -> str:
        return self.name

    @property
    def stalled(self) -> bool:
        """Whether its process died, or no worker took it up."""
        return self.state in self.OPEN and timezone.now() - self.updated_at > STALLED_AFTER

    @property
    def has_written(self) -> bool:
        return bool(self.digest or self.written_rows)


class UndoEntry(models.Model):
    """A row of the import `origin` that `job` replaced or, with no origin, a link that it made."""

    job = models.ForeignKey(Import, models.CASCADE, related_name="undo_entries")
    origin = models.ForeignKey(Import, models.CASCADE, null=True, related_name="+")
    unit = IdField(db_index=True)
    label = IdField(blank=True, help_text="An observation's event, or the id that was linked to.")
    time_us = models.BigIntegerField(null=True)
    row = models.JSONField(null=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Undo entry {self.pk}"
