from datetime import timedelta

from django.conf import settings
from django.db import models
from django.utils import timezone

STALLED_AFTER = timedelta(minutes=10)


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

    OPEN = (State.WAITING, State.CHECKING, State.WRITING)

    name = models.CharField("file", max_length=255)
    kind = models.CharField(max_length=20, choices=Kind)
    experiment = models.ForeignKey("Experiment", models.CASCADE, null=True, related_name="+")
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

    class Meta:
        ordering = ["-id"]
        default_permissions = ("add", "view")

    def __str__(self) -> str:
        return self.name

    @property
    def stalled(self) -> bool:
        """Whether its process died, or no worker took it up."""
        return self.state in self.OPEN and timezone.now() - self.updated_at > STALLED_AFTER
