from django.db import models


class Run(models.Model):
    """One piece of background work. The row is the record; a Celery message is only a nudge."""

    class State(models.TextChoices):
        WAITING = "waiting"
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"

    OPEN = (State.WAITING, State.RUNNING)

    job = models.CharField(max_length=30)
    subject = models.BigIntegerField(help_text="The id of what the job works on.")
    due_at = models.DateTimeField()
    actor = models.TextField(db_default="", help_text="Who asked for it, unless it just fell due.")
    state = models.CharField(max_length=10, choices=State, default=State.WAITING)
    available_at = models.DateTimeField(help_text="When the back-off or the lease ends.")
    attempts = models.PositiveSmallIntegerField(default=0)
    finished_at = models.DateTimeField(null=True)
    error = models.TextField(blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["job", "subject", "due_at"], name="run_once")
        ]
        indexes = [
            models.Index(fields=["state", "available_at"], name="run_by_state"),
            models.Index(fields=["job", "due_at"], name="run_by_due_time"),
        ]

    def __str__(self) -> str:
        return f"{self.job} {self.subject} due {self.due_at:%Y-%m-%d %H:%M}"
