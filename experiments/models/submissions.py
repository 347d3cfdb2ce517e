from django.db import models


class Submission(models.Model):
    """A form that was sent, kept so that the same one is not acted on twice."""

    digest = models.CharField(max_length=64, primary_key=True)
    sent_at = models.DateTimeField(db_index=True)
    led_to = models.TextField(blank=True)  # a page's path, or empty while it is being acted on

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.digest
