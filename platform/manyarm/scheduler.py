"""What beat loads. It only sends ticks, so it saves memory by leaving Django unloaded."""

import logging.config
from datetime import timedelta
from typing import Any

from celery import Celery, beat, signals

from manyarm import settings


class Scheduler(beat.Scheduler):
    """Keeps no state file, and ticks as soon as it starts, to catch up after downtime."""

    def setup_schedule(self, *args: Any, **kwargs: Any) -> None:
        super().setup_schedule()
        for entry in self.schedule.values():
            entry.last_run_at = self.app.now() - timedelta(seconds=settings.MANYARM_TICK_SECONDS)


@signals.setup_logging.connect
def _set_up_logging(**signal: Any) -> None:
    logging.config.dictConfig(settings.LOGGING)


app = Celery("manyarm", fixups=[])
app.config_from_object(settings, namespace="CELERY")
app.conf.beat_scheduler = "manyarm.scheduler:Scheduler"
