from functools import cached_property

import msgspec
from django.conf import settings
from django.db import models

from experiments.stats.results import Results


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
    unhealthy = models.BooleanField(default=False)
    units = models.PositiveBigIntegerField(default=0)
    seed = models.BigIntegerField()
    old_weights = models.JSONField()
    new_weights = models.JSONField()
    chance_best = models.JSONField()
    means = models.JSONField()
    results_json = models.JSONField()
    cells = models.BinaryField()

    class Meta:
        ordering = ["taken_at", "id"]
        indexes = [models.Index(fields=["experiment", "taken_at"], name="snapshot_by_time")]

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
    check_name = models.CharField(max_length=50)
    note = models.TextField()
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+")
    dismissed_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"Dismissal of {self.check_name}"
