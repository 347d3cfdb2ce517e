"""Importing text as a file, here and now, and what the other tests of imports read back."""

from pathlib import Path
from tempfile import TemporaryDirectory

from django.utils import timezone

from experiments import tasks
from experiments.jobs import runs
from experiments.models import Experiment, Observation
from experiments.models.imports import Import
from experiments.results.updates import update_experiment
from experiments.transfer import exports, imports
from tests.factories import ACTOR


def load(content, kind="observations", experiment=None, name="file", **values):
    with TemporaryDirectory() as folder:
        path = Path(folder, "file")
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        current = experiment and fresh(experiment)
        job = imports.new_import(name, kind, values, ACTOR, timezone.now(), current)
        imports.perform(job, path)
    return Import.objects.get(pk=job.pk)


def undo(job):
    job.refresh_from_db()
    imports.undo(job, ACTOR, timezone.now())
    return job


def work(now=None):
    """Ticks, and the work that they find, until alerts too have gone out."""
    for _ in range(3):
        moment = now or timezone.now()
        for run in runs.plan(tasks.JOBS.values(), moment):
            runs.perform(tasks.JOBS, run, moment)


def fresh(experiment):
    return Experiment.objects.get(pk=experiment.pk)


def exported(experiment, kind):
    return b"".join(exports.export(fresh(experiment), kind, timezone.now()).chunks)


def totals(experiment):
    snapshot = update_experiment(experiment.pk, timezone.now())
    return [(arm.units, arm.total) for arm in snapshot.results.arms]


def stored(*fields):
    return sorted(Observation.objects.values_list(*fields))


def cut_short(monkeypatch, loader, *arguments, **values):
    """An import that loses its connection after `loader` has written one row."""
    write, calls = loader.store_rows, []

    def write_once(self, rows):
        if calls:
            raise ConnectionError
        calls.append(write(self, rows))

    with monkeypatch.context() as patch:
        patch.setattr(loader, "batch_rows", 1)
        patch.setattr(loader, "store_rows", write_once)
        try:
            load(*arguments, **values)
        except ConnectionError:
            return Import.objects.first()
    raise AssertionError("It was not cut short.")
