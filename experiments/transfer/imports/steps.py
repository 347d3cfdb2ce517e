"""The order of an import: check every row, stop at a bad one or a dry run, and only then write."""

import pickle
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from django.utils import timezone

from experiments.database.turns import taking_turns
from experiments.jobs import runs
from experiments.models import Experiment
from experiments.models.fields import to_microseconds
from experiments.models.imports import Import
from experiments.transfer import bundles
from experiments.transfer.reading.errors import MAX_LISTED, FileError, bad_rows_advice
from experiments.transfer.reading.options import Layout, Reading
from experiments.transfer.reading.records import find_columns, read_records, sorted_on_disk
from experiments.transfer.reading.table import Table, open_table
from experiments.transfer.reading.unpacking import extract
from experiments.wording import quoted

from . import assignments
from .links import LinkLoader
from .loader import Loader
from .observations import ObservationLoader

Report = Callable[[str, float], None]
# The shares of the progress bar for reading a file and for sifting it. Writing has the rest.
READING, SIFTING = 0.3, 0.2


@dataclass(frozen=True)
class Part:
    """One table of an import, and the file in which its new rows wait to be written."""

    loader: Loader
    source: Path
    spool: Path


def import_file(job: Import, path: Path, report: Report) -> None:
    job.new_rows = job.duplicate_rows = job.bad_rows = 0
    job.faults, job.notes = [], []
    with TemporaryDirectory(prefix="manyarm-") as folder:
        if job.kind == Import.Kind.BUNDLE:
            _import_bundle(job, path, Path(folder), report)
        else:
            _import_table(job, path, Path(folder), report)


def _import_table(job: Import, path: Path, folder: Path, report: Report) -> None:
    now, experiment = timezone.now(), job.experiment
    loader: Loader = LinkLoader()
    if experiment:
        loader = assignments.loader_for(experiment, now)
        if experiment.status == Experiment.Status.DRAFT:
            job.notes.append(
                f"{experiment} starts at the first exposure, with enrolment closed. It ships "
                "nothing unless a person does."
            )
    elif job.kind == Import.Kind.OBSERVATIONS:
        loader = ObservationLoader(to_microseconds(now))
    parts = [Part(loader, path, folder / "spool")]
    if _check_parts(job, parts, report) and job.new_rows:
        if isinstance(loader, assignments.AssignmentLoader):
            assignments.make_ready(loader, timezone.now())
        _write_parts(job, parts, report)
        if experiment:
            job.notes.append("Results follow with the next update. Import observations before it.")


def _import_bundle(job: Import, path: Path, folder: Path, report: Report) -> None:
    now = timezone.now()
    extract(path, folder, [bundles.MANIFEST, *(f"{kind}.csv" for kind in bundles.TABLES)])
    manifest = bundles.read_manifest(folder / bundles.MANIFEST)
    known = bundles.check_bundle(manifest, now)
    arms, now_us = [arm.key for arm in manifest.arms], to_microseconds(now)
    pool = bool(manifest.definition.get("members"))
    units = assignments.AssignmentLoader(
        known.pk if known else 0, arms, len(manifest.periods), pool, now_us
    )
    # Links come last: a unit that is already linked to an enrolled one is not enrolled itself.
    loaders = [units, ObservationLoader(now_us, exact=True), LinkLoader()]
    parts = [Part(each, folder / f"{each.kind}.csv", folder / each.kind) for each in loaders]
    if _check_parts(job, parts, report):
        job.experiment = known or bundles.begin_bundle(manifest, job.actor, now)
        units.experiment_id = job.experiment.pk
        _write_parts(job, parts, report)
        bundles.finish_bundle(job.experiment.pk, manifest)
        runs.request(runs.UPDATE, job.experiment.pk, timezone.now())


def _check_parts(job: Import, parts: list[Part], report: Report) -> bool:
    """Fills the spools and the job's counts. Returns whether to go on and write."""
    for done, part in enumerate(parts):

        def advance(share: float, done: int = done) -> None:
            report(Import.State.CHECKING, (done * (READING + SIFTING) + share) / len(parts))

        _check_part(job, part, advance)
        prefix = f"{part.source.name}: " if len(parts) > 1 else ""
        faults = [{"line": row.line, "cause": prefix + row.cause} for row in part.loader.bad.listed]
        job.faults = (job.faults + faults)[:MAX_LISTED]
        job.bad_rows += part.loader.bad.count
    if job.bad_rows and not (job.skip_bad_rows or job.dry_run):
        raise FileError(bad_rows_advice(job.bad_rows))
    return not job.dry_run


def _check_part(job: Import, part: Part, advance: Callable[[float], None]) -> None:
    loader, is_bundle = part.loader, job.kind == Import.Kind.BUNDLE
    layout = Layout.pick({} if is_bundle else job.options)
    reading = bundles.READING if is_bundle else Reading.pick(job.options)
    prepared = sifted = new = unreadable = 0

    def items(table: Table, columns: dict[str, int]) -> Iterator[tuple[str, int, tuple]]:
        nonlocal prepared, unreadable
        for records in read_records(table, columns, layout, loader.bad):
            for record in records:
                try:
                    yield loader.prepare(record)
                    prepared += 1
                except ValueError as error:
                    loader.bad.note(record.line, str(error))
            advance(READING * table.share_read)
        unreadable = loader.bad.count

    with open_table(part.source, reading, layout.named_columns()) as table:
        columns = find_columns(table, loader.kind, layout)
        with part.spool.open("wb") as spool:
            for rows in loader.sift(sorted_on_disk(items(table, columns))):
                if rows:
                    pickle.dump(rows, spool)
                new, sifted = new + len(rows), sifted + loader.batch_rows
                advance(READING + SIFTING * min(1, sifted / prepared))
    if not (is_bundle or prepared or unreadable):
        raise table.no_rows()
    job.new_rows += new
    job.duplicate_rows += prepared - new - (loader.bad.count - unreadable)
    if not is_bundle:
        used = (f"{role} from {quoted(table.names[at])}" for role, at in columns.items())
        job.notes += [f"Read the {', '.join(used)}.", *table.notes(), *loader.notes()]


def _write_parts(job: Import, parts: list[Part], report: Report) -> None:
    checked = READING + SIFTING
    report(Import.State.WRITING, checked)
    for part in parts:
        with part.spool.open("rb") as spool:
            while spool.peek(1):
                rows = pickle.load(spool)
                with taking_turns():
                    part.loader.store_rows(rows)
                job.written_rows += len(rows)
                share = job.written_rows / job.new_rows
                report(Import.State.WRITING, checked + (1 - checked) * share)
