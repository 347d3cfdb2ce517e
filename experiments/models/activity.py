from django.db import models


class Activity(models.Model):
    """Who changed what: a person, an API key or the nightly job."""

    experiment = models.ForeignKey(
        "Experiment", models.CASCADE, null=True, related_name="activities"
    )
    at = models.DateTimeField(db_index=True)
    actor = models.CharField(max_length=255)
    kind = models.CharField(max_length=30)  # one of `audit.Kind`
    text = models.TextField()
    changes = models.JSONField(default=dict, help_text="Field name to [before, after].")

    class Meta:
        ordering = ["-at", "-id"]
        verbose_name_plural = "activity"

    def __str__(self) -> str:
        return self.text
