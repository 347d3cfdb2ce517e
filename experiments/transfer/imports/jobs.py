"""An import's record, from the request to the sentence that says how it ended."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any

from django.db import transaction

from experiments.audit import Kind, record_activity
from experiments.errors import Refused
from experiments.jobs import runs
from experiments.models import Experiment, Run
from experiments.models.imports import Import, Upload
from experiments.transfer import uploads
from experiments.transfer.reading.errors import FileError
from experiments.transfer.reading.options import Layout, Reading
from experiments.wording import plural, printable

from .following import follow
from .records import Stopped, save_progress
from .undoing import begin_undo, finish_undo

State = Import.State
IMPORT, UNDO = "import", "undo_import"


def usual_kind(name: str, experiment: Experiment | None) -> str:
    if name.lower().endswith(".zip"):
        return Import.Kind.BUNDLE
    return Import.Kind.ASSIGNMENTS if experiment else Import.Kind.OBSERVATIONS


def new_import(
    name: str,
    kind: str,
    values: Mapping[str, Any],
    actor: str,
    now: datetime,
    experiment: Experiment | None = None,
) -> Import:
    """An unsaved import. `values` has `dry_run`, `skip_bad_rows`, a Layout's and a Reading's."""
    if (kind == Import.Kind.ASSIGNMENTS) != (experiment is not None):
        raise FileError("Assignments need an --experiment, and no other kind of file takes one.")
    return Import(
        name=printable(name)[:255],
        kind=kind,
        experiment=experiment,
        options=asdict(Layout.pick(values)) | asdict(Reading.pick(values)),
        dry_run=bool(values.get("dry_run")),
        skip_bad_rows=bool(values.get("skip_bad_rows")),
        actor=actor,
        created_at=now,
        updated_at=now,
    )


@transaction.atomic
def enqueue(job: Import, upload: Upload) -> None:
    job.upload = upload
    job.save()
    runs.request(IMPORT, job.pk, job.created_at)


def perform(job: Import, path: Path, watch: Callable[[Import], None] = lambda job: None) -> None:
    """Runs the import here, and leaves the outcome in `job`. `watch` sees its progress."""
    try:
        _perform(job, path, watch)
    except Stopped:
        job.refresh_from_db()


def _perform(job: Import, path: Path, watch: Callable[[Import], None]) -> None:
    from .steps import import_file

    shown = 0.0

    def report(state: str, progress: float) -> None:
        nonlocal shown
        if state != job.state or time.monotonic() - shown > 1:
            job.state, job.progress, shown = state, progress, time.monotonic()
            save_progress(job)
            watch(job)

    job.message, job.question, job.written_rows = "", "", 0
    report(State.CHECKING, 0)
    try:
        import_file(job, path, report)
    except (FileError, Refused) as error:
        job.question = getattr(error, "option", None) or ""
        _fail(job, str(error))
    except BaseException as error:
        _fail(job, f"The import was cut short ({type(error).__name__}).")
        raise
    else:
        job.state, job.progress, job.message = State.DONE, 1, _outcome(job)
        save_progress(job)
        if not job.dry_run:
            job.refresh_from_db(fields=["name"])  # an erasure may have changed it
            text = f"{job.name}: {job.message}"
            record_activity(job.experiment, Kind.IMPORTED, text, job.actor, job.updated_at)


def _fail(job: Import, cause: str) -> None:
    left = "Nothing was imported."
    if job.state == State.WRITING:
        left = (
            f"{job.written_rows:,} of {plural(job.new_rows, 'new row')} went in. Undo it, or "
            "import the file again to finish: no row counts twice."
        )
    job.state, job.message = State.FAILED, f"{cause} {left}"
    save_progress(job)


def _outcome(job: Import) -> str:
    text = f"{'Would import' if job.dry_run else 'Imported'} {plural(job.new_rows, 'new row')}."
    if job.replaced_rows:
        text += f" They replace {plural(job.replaced_rows, 'row')} that this file gave before."
    if job.zero_rows:
        text += f" Left out, as their value is 0 or empty: {plural(job.zero_rows, 'row')}."
    if job.duplicate_rows:
        text += f" Already known or repeated: {plural(job.duplicate_rows, 'row')}."
    if job.bad_rows and job.skip_bad_rows:
        text += f" Left out: {plural(job.bad_rows, 'bad row')}."
    elif job.bad_rows:
        text += f" But {plural(job.bad_rows, 'bad row')} must first be corrected or skipped."
    return text


def update_results(job: Import) -> None:
    """Results follow the import, and its notes say how they stand."""
    if said := follow(job):
        job.notes = [*job.notes, *said]
        Import.objects.filter(pk=job.pk, state=job.state).update(notes=job.notes)


def undo(job: Import, actor: str, now: datetime) -> None:
    """Undoes it here, and leaves the outcome in `job`. Raises Refused."""
    begin_undo(job, actor, now)
    finish_undo(job)


@transaction.atomic
def enqueue_undo(job: Import, actor: str, now: datetime) -> None:
    begin_undo(job, actor, now)
    runs.request(UNDO, job.pk, now)


def _work(run: Run, now: datetime) -> None:
    over = (State.DONE, *Import.WITHDRAWN)
    if job := Import.objects.exclude(state__in=over).filter(pk=run.subject).first():
        try:
            if job.upload is None:
                raise FileError(uploads.GONE)
            with uploads.local_copy(job.upload) as path:
                perform(job, path)
        except FileError as error:
            with suppress(Stopped):
                _fail(job, str(error))
        update_results(job)


def _work_on_undo(run: Run, now: datetime) -> None:
    job = Import.objects.get(pk=run.subject)
    finish_undo(job)
    update_results(job)


JOBS = (
    runs.Job(IMPORT, _work, max_attempts=3),
    runs.Job(UNDO, _work_on_undo),
    runs.Job(
        "delete_upload", lambda run, now: uploads.delete_upload(run.subject), due=uploads.expired
    ),
)
