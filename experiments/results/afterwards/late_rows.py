"""Final figures that were taken before a source had given its last rows, and so are taken again."""

from datetime import datetime

from django.db.models import QuerySet

from experiments.models import Experiment
from experiments.results import cadence, health
from experiments.results.arrival import LAST_ROWS_WAIT, Arrival
from experiments.results.health.sources import AWAITED_TITLE


def awaiting_rows(now: datetime) -> QuerySet[Experiment]:
    return Experiment.objects.filter(
        concluded_at__gt=now - LAST_ROWS_WAIT,
        expired_at=None,
        snapshot__problems__icontains=AWAITED_TITLE,
    )


def due_retakes(now: datetime) -> list[tuple[int, datetime]]:
    night = cadence.last_update_due(Experiment.Cadence.NIGHTLY, now)
    waiting = awaiting_rows(now).filter(concluded_at__lt=night)
    return [(pk, night) for pk in waiting.values_list("pk", flat=True)]


def has_late_rows(experiment: Experiment, now: datetime) -> bool:
    """Whether all that it awaited has come, or at least more of its main metric's rows."""
    snapshot = experiment.snapshot
    if snapshot is None or not awaiting_rows(now).filter(pk=experiment.pk).exists():
        return False
    stopped = snapshot.taken_at
    arrival = Arrival.of(experiment, stopped, health.inheritance_of(experiment).complete_us)
    before_us, after_us = snapshot.marks["complete_us"], arrival.complete_us(experiment.metric)
    was_short = before_us is not None and before_us < snapshot.marks["now_us"]
    return not arrival.awaited or (was_short and (after_us or 0) > before_us)
