"""What `celery --app manyarm.celery` loads."""

from typing import Any

from celery import beat

from experiments.services.broker import app

app.autodiscover_tasks(["experiments"])


class Scheduler(beat.Scheduler):
    """Keeps no state file, and ticks as soon as it starts, to catch up after downtime."""

    def setup_schedule(self, *args: Any, **kwargs: Any) -> None:
        super().setup_schedule()
        for entry in self.schedule.values():
            entry.last_run_at -= entry.schedule.run_every
