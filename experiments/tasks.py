"""Celery's two tasks: find what is due, and do one piece of it."""

from datetime import datetime

from django.utils import timezone

from experiments import demo
from experiments.audit import NIGHTLY_JOB
from experiments.events.expiry import JOBS as RETENTION_JOBS
from experiments.jobs import broker, runs
from experiments.models import Experiment, Run
from experiments.reports.alerts import alert_contradiction
from experiments.reports.jobs import JOBS as REPORT_JOBS
from experiments.results import cadence
from experiments.results.afterwards.follow_ups import due_follow_ups, follow_up
from experiments.results.afterwards.late_rows import due_retakes
from experiments.results.updates import update_experiment
from experiments.transfer.imports import JOBS as IMPORT_JOBS
from experiments.transfer.sources import jobs as sources


def _update(run: Run, now: datetime) -> None:
    experiment = Experiment.objects.filter(pk=run.subject).first()
    if experiment is None:
        return
    lightly = not run.actor and cadence.is_minutely_turn(experiment, run.due_at)
    # A worker may have died between the update's commit and marking its run done.
    behind = Experiment.objects.exclude(snapshot__taken_at__gte=run.due_at)
    if lightly:
        runs.forget_done(runs.UPDATE, experiment.pk, run.due_at)
        behind = cadence.not_updated_since(min(now, run.due_at + cadence.MINUTE))
    if not behind.filter(pk=run.subject).exists():
        return
    if cadence.awaits_import(experiment.pk, now):
        raise runs.NotYet
    sources.pull_before_update(experiment, run.due_at, now)
    demo.catch_up(experiment, now)
    update_experiment(run.subject, now, actor=run.actor or NIGHTLY_JOB, lightly=lightly)


def _follow_up(run: Run, now: datetime) -> None:
    if experiment := Experiment.objects.filter(pk=run.subject, is_followed=True).first():
        if cadence.awaits_import(experiment.pk, now):
            raise runs.NotYet
        sources.pull_before_update(experiment, run.due_at, now)
        follow_up(experiment, now)
    alert_contradiction(run.subject, now)


def _due_updates(now: datetime) -> list[tuple[int, datetime]]:
    return cadence.due_updates(now) + due_retakes(now)


UPDATE_JOB = runs.Job(runs.UPDATE, _update, due=_due_updates)
UPDATE_JOBS = (UPDATE_JOB, runs.Job("follow_up", _follow_up, due=due_follow_ups))
JOBS = {
    job.name: job
    for job in (*UPDATE_JOBS, *REPORT_JOBS, *IMPORT_JOBS, *sources.JOBS, *RETENTION_JOBS)
}


@broker.app.task
def tick() -> None:
    for run_id in runs.plan(JOBS.values(), timezone.now()):
        perform.delay(run_id)
    broker.prune()


@broker.app.task
def perform(run_id: int) -> None:
    runs.perform(JOBS, run_id, timezone.now())
