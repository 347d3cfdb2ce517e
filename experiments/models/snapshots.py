from functools import cached_property

import msgspec
from django.conf import settings
from django.db import models

from experiments.stats.results import Results

from .fields import ByArmField


class SnapshotManager(models.Manager["Snapshot"]):
    def get_queryset(self) -> models.QuerySet["Snapshot"]:
        return super().get_queryset().defer("cells")


class Snapshot(models.Model):
    """One update, never changed. Pages, the API and reports all read these."""

    experiment = models.ForeignKey(
        "Experiment", models.CASCADE, db_index=False, related_name="snapshots"
    )
    taken_at = models.DateTimeField()
    # Small columns come first, so that lists and charts never read the large ones.
    verdict = models.CharField(max_length=20)
    verdict_text = models.TextField()
    reason = models.TextField(help_text="What this update did to the weights, and why.")
    needs_decision = models.BooleanField(default=False)
    follows_import = models.BooleanField(default=False, help_text="It neither acts nor alerts.")
    routine = models.BooleanField(default=False, help_text="It found and decided nothing new.")
    unhealthy = models.BooleanField(default=False)
    days = models.FloatField(default=0, help_text="Since launch, less pauses.")
    traffic = models.FloatField(default=1, help_text="The share of units that was let in.")
    units = models.PositiveBigIntegerField(default=0)
    responders = models.PositiveBigIntegerField(default=0, help_text="Units with an outcome.")
    seed = models.BigIntegerField()
    problems = models.JSONField(default=list, help_text="The titles of open health problems.")
    marks = models.JSONField(default=dict, help_text="The highest raw ids that were counted.")
    old_weights = ByArmField()
    new_weights = ByArmField()
    chance_best = ByArmField()
    means = ByArmField()
    results_json = models.JSONField()
    # Only snapshots stored by 0.1.0 have these packed sums. They are kept, and never read.
    cells = models.BinaryField(null=True)

    objects = SnapshotManager()

    class Meta:
        ordering = ["taken_at", "id"]
        indexes = [
            models.Index(fields=["experiment", "taken_at"], name="snapshot_by_time"),
            models.Index(
                fields=["taken_at"], name="snapshot_with_news", condition=models.Q(routine=False)
            ),
        ]

    def __str__(self) -> str:
        return f"Update of {self.taken_at:%Y-%m-%d %H:%M}"

    @cached_property
    def results(self) -> Results:
        return msgspec.convert(self.results_json, Results)


class Tally(models.Model):
    """Running sums of one metric in one experiment. A cache: deleting it loses nothing."""

    experiment = models.ForeignKey("Experiment", models.CASCADE, related_name="tallies")
    metric = models.ForeignKey("Metric", models.CASCADE, related_name="+")
    fingerprint = models.CharField(max_length=64)
    marks = models.JSONField()
    groups = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["experiment", "metric"], name="tally_once")]

    def __str__(self) -> str:
        return f"Tally {self.pk}"


class Dismissal(models.Model):
    """A person's recorded decision to go on in spite of a health problem."""

    experiment = models.ForeignKey("Experiment", models.CASCADE, related_name="dismissals")
    # Null for one that a bundle brought.
    snapshot = models.ForeignKey(Snapshot, models.CASCADE, null=True, related_name="dismissals")
    check_name = models.CharField(max_length=50)
    note = models.TextField()
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+")
    dismissed_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"Dismissal of {self.check_name}"
