"""Bringing results up to date with an import, or with its undo."""

import logging
from collections.abc import Iterable
from datetime import datetime

from django.db.models import Q
from django.utils import timezone

from experiments.design import lifecycle
from experiments.jobs import failures, runs
from experiments.metrics.events import measured_events, parts_of
from experiments.models import Assignment, Event, Experiment
from experiments.models.imports import Import
from experiments.results import cadence
from experiments.results.analysis import analyse
from experiments.results.updates import update_experiment

logger = logging.getLogger(__name__)


def follow(job: Import) -> list[str]:
    """Update the experiments that `job` bears on, and give a sentence on each."""
    if job.dry_run or job.state not in (Import.State.DONE, Import.State.UNDONE):
        return []
    behind = Q(status__in=Experiment.LIVE) | Q(status=Experiment.Status.CONCLUDED, snapshot=None)
    if job.kind == Import.Kind.BUNDLE and job.state == Import.State.DONE:
        return []  # it serves as it did until its queued update
    said = []
    for experiment in _affected(job, Experiment.objects.filter(behind)):
        try:
            said.append(f"{experiment}: {_update(experiment, job)}")
        except Exception as error:  # the rows are in, and a worker will try again
            logger.error("An update after an import failed: %s", failures.describe_failure(error))
            runs.request(runs.UPDATE, experiment.pk, timezone.now())
    return said + _follow_up_again(job)


def _follow_up_again(job: Import) -> list[str]:
    """A file of refunds may come, or be undone, long after their windows have closed."""
    followed = _affected(job, Experiment.objects.filter(follow_up__isnull=False, expired_at=None))
    Experiment.objects.filter(pk__in=[one.pk for one in followed]).update(is_followed=True)
    return [f"{one}: its figures since the decision are taken again tonight." for one in followed]


def _affected(job: Import, experiments: Iterable[Experiment]) -> list[Experiment]:
    def is_affected(experiment: Experiment) -> bool:
        if experiment.pk == job.experiment_id:
            return True
        events = measured_events(experiment)
        has_rows = job.kind == Import.Kind.LINKS or not events.isdisjoint(job.events)
        return has_rows and Assignment.objects.filter(experiment=experiment).exists()

    if not job.has_written:
        return []
    return [one for one in experiments if not one.simulated and is_affected(one)]


def _update(experiment: Experiment, job: Import) -> str:
    now = timezone.now()
    shown = experiment.snapshot and experiment.snapshot.units
    if not (shown or experiment.concluded_at) and not _has_outcomes(experiment, now):
        return (
            "no unit has an outcome yet. Results follow once its observations, and any links "
            "between ids, are imported."
        )
    is_due = experiment.concluded_at or experiment.pk in dict(cadence.due_updates(now))
    snapshot = update_experiment(experiment.pk, now, follows_import=not is_due)
    return snapshot.verdict_text if snapshot else "its results are up to date."


def _has_outcomes(experiment: Experiment, now: datetime) -> bool:
    arrived = Event.objects.filter(name=parts_of(experiment.metric)[0].event).exists()
    return arrived and analyse(experiment, now).primary.responders > 0


def reopen_results(job: Import, now: datetime) -> None:
    """Final figures that counted an undone import are taken again. The shipped arm stays."""
    frozen = Experiment.objects.filter(
        Q(concluded_at__gte=job.created_at) | Q(pk=job.experiment_id),
        status=Experiment.Status.CONCLUDED,
        expired_at=None,
    )
    for experiment in _affected(job, frozen):
        with lifecycle.locked(experiment.pk) as current:
            current.snapshot = None
        runs.request(runs.UPDATE, experiment.pk, now)
