"""The nightly follow-up of a concluded experiment. It changes nothing that is served."""

from dataclasses import replace
from datetime import datetime, timedelta

import msgspec
from django.db import transaction
from django.db.models import F

from experiments.audit import NIGHTLY_JOB, Kind, record_activity
from experiments.metrics.events import hours_to_close
from experiments.metrics.measurements import Measurement
from experiments.metrics.slow_metrics import is_slow, leaves_out_switched, needs_following
from experiments.models import Experiment
from experiments.results import cadence
from experiments.results.analysis import Analysis, analyse
from experiments.stats import compare
from experiments.stats.aggregates.moments import COUNT, WINDOW, Window
from experiments.stats.results import FollowedMetric, FollowUp

from .contradictions import find_contradictions

LATE_ROWS = timedelta(days=1)
STILL_OPEN = (Window.OPEN, Window.OPEN_BUT_PAUSED, Window.AWAITED)


def due_follow_ups(now: datetime) -> list[tuple[int, datetime]]:
    """Each night after the one on which the final figures were taken."""
    night = cadence.last_update_due(Experiment.Cadence.NIGHTLY, now)
    followed = Experiment.objects.filter(
        is_followed=True,
        unfinished=False,
        concluded_at__lt=night,
        snapshot__taken_at__gte=F("concluded_at"),
    )
    return [(pk, night) for pk in followed.values_list("pk", flat=True)]


def follow_up(experiment: Experiment, now: datetime) -> None:
    """If someone decides anew meanwhile, nothing is stored, and the next night does it again."""
    as_read = Experiment.objects.filter(pk=experiment.pk, revision=experiment.revision)
    if not needs_following(experiment):  # its rows have expired since
        as_read.update(is_followed=False)
        return
    analysis = analyse(experiment, now)
    measured = [analysis.primary, *(one for _, one in analysis.guardrails), *analysis.secondary]
    slow = list({one.metric: one for one in measured if is_slow(experiment, one.metric)}.values())
    found = _summarise(analysis, slow, now)
    contradiction = " ".join(find_contradictions(analysis, slow))
    is_over = now >= found.until + LATE_ROWS and not any(one.open_units for one in found.metrics)
    with transaction.atomic():
        stored = as_read.update(
            follow_up=msgspec.json.decode(msgspec.json.encode(found)),
            contradiction=contradiction,
            is_followed=not is_over,
        )
        if stored and contradiction and contradiction != experiment.contradiction:
            record_activity(experiment, Kind.CONTRADICTED, contradiction, NIGHTLY_JOB, now)
    if is_over:
        experiment.tallies.all().delete()


def _summarise(analysis: Analysis, slow: list[Measurement], now: datetime) -> FollowUp:
    ended = analysis.experiment.concluded_at or now
    return FollowUp(
        taken_at=now,
        until=ended + timedelta(hours=max(hours_to_close(one.metric) for one in slow)),
        metrics=tuple(_followed(analysis, one) for one in slow),
    )


def _followed(analysis: Analysis, measured: Measurement) -> FollowedMetric:
    changes = replace(analysis.review.look.changes, times=analysis.history.times(measured))
    groups = measured.everyone
    return FollowedMetric(
        metric=replace(measured.summary, cut_short_units=0),  # the page explains who is compared
        arms=compare(measured.closed.cells, measured.observed, changes=changes),
        open_units=int(sum(groups.sums[COUNT, groups.keys[WINDOW] == w].sum() for w in STILL_OPEN)),
        is_diluted=not leaves_out_switched(analysis.experiment, measured.metric),
    )
