"""The order of an import: check every row, stop at a bad one or a dry run, and only then write."""

import pickle
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from django.utils import timezone

from experiments.database.turns import taking_turns
from experiments.events.traces import id_digest
from experiments.jobs import runs
from experiments.models import Experiment, Metric
from experiments.models.fields import to_microseconds
from experiments.models.imports import Import
from experiments.transfer import bundles
from experiments.transfer.reading.errors import MAX_LISTED, FileError, bad_rows_advice
from experiments.transfer.reading.options import Layout, Reading
from experiments.transfer.reading.records import find_columns, read_records, sorted_on_disk
from experiments.transfer.reading.table import Table, open_table
from experiments.transfer.reading.unpacking import extract, regular_file
from experiments.wording import quoted

from . import assignments, history, repeats, replaced
from .draws import DrawLoader
from .links import LinkLoader
from .loader import Loader
from .observations import ObservationLoader
from .records import holding

Report = Callable[[str, float], None]
# The shares of the progress bar for reading a file and for sifting it. Writing has the rest.
READING, SIFTING = 0.3, 0.2
CHECKED = READING + SIFTING
ROLE_NAMES = {"scope": "experiment", "precision_us": "precision"}


@dataclass(frozen=True)
class Part:
    """One table of an import, and the file in which its new rows wait to be written."""

    loader: Loader
    source: Path
    spool: Path


def import_file(job: Import, path: Path, report: Report) -> None:
    job.new_rows = job.duplicate_rows = job.bad_rows = job.zero_rows = job.replaced_rows = 0
    job.faults, job.notes = [], []
    with TemporaryDirectory(prefix="manyarm-") as folder:
        path = regular_file(path, Path(folder))
        digest = repeats.digest_of(path)
        if job.kind == Import.Kind.BUNDLE:
            _import_bundle(job, path, digest, Path(folder), report)
        else:
            _import_table(job, path, digest, Path(folder), report)


def _import_table(job: Import, path: Path, digest: str, folder: Path, report: Report) -> None:
    now, experiment = timezone.now(), job.experiment
    loader: Loader = LinkLoader()
    if experiment:
        loader = assignments.loader_for(experiment, now)
        if experiment.status == Experiment.Status.DRAFT:
            job.notes.append(
                f"{experiment} starts at the first exposure, with enrolment closed. It ships "
                "nothing unless a person does."
            )
    elif job.kind == Import.Kind.ASSIGNMENTS:
        raise FileError("Its experiment has been deleted.")
    elif job.kind == Import.Kind.OBSERVATIONS:
        loader = ObservationLoader(to_microseconds(now), Layout.pick(job.options))
    loader.superseded = repeats.superseded(job, digest)
    parts = [Part(loader, path, folder / "spool")]
    goes_on = _check_parts(job, parts, report)
    job.replaced_rows = replaced.replaced_by(job, loader.superseded).count() if job.new_rows else 0
    if not (goes_on and (job.new_rows or job.has_written or repeats.cut_short(job, digest))):
        return
    _begin_writing(job, digest, report)
    if isinstance(loader, assignments.AssignmentLoader):
        with holding(job):
            assignments.make_ready(job, loader, timezone.now())
    if job.replaced_rows:
        replaced.set_aside(job, loader.superseded)
    _write_parts(job, parts, report)
    if job.kind == Import.Kind.OBSERVATIONS:
        replaced.restore_originals(job, loader.superseded)
    if experiment and history.settle(experiment.pk, timezone.now()):
        job.notes.append("The split changed from day to day, so arms are compared within days.")


def _import_bundle(job: Import, path: Path, digest: str, folder: Path, report: Report) -> None:
    now = timezone.now()
    extract(path, folder, [bundles.MANIFEST, *(f"{kind}.csv" for kind in bundles.TABLES)])
    manifest = bundles.read_manifest(folder / bundles.MANIFEST)
    known = bundles.check_bundle(manifest, now)
    arms, now_us = [arm.key for arm in manifest.arms], to_microseconds(now)
    pool = bool(manifest.definition.get("members"))
    is_always_on = manifest.definition.get("method") == "always_on"
    units = (DrawLoader if is_always_on else assignments.AssignmentLoader)(
        known.pk if known else 0,
        arms,
        len(manifest.periods),
        pool,
        now_us,
        is_bundle=True,
        randomise_by=str(manifest.definition.get("randomise_by", "")),
    )
    observations = ObservationLoader(now_us, None, bundled=str(manifest.definition.get("key")))
    # Links come last: a unit that is already linked to an enrolled one is not enrolled itself.
    loaders = [units, observations, LinkLoader()]
    parts = [Part(each, folder / f"{each.kind}.csv", folder / each.kind) for each in loaders]
    if not _check_parts(job, parts, report):
        return
    job.experiment = known
    if known and not (known.unfinished or job.new_rows or job.has_written):
        return
    _begin_writing(job, digest, report)
    experiment = job.experiment = known or _begin_bundle(job, manifest, now)
    units.experiment_id = observations.bundled_id = experiment.pk
    _write_parts(job, parts, report)
    with holding(job):
        bundles.finish_bundle(experiment.pk, manifest)
    runs.request(runs.UPDATE, experiment.pk, timezone.now())


def _begin_bundle(job: Import, manifest: bundles.Manifest, now: datetime) -> Experiment:
    with holding(job) as erased:
        testers = [tester["unit"] for tester in manifest.definition.get("testers", ())]
        named = [*testers, *manifest.definition.get("members", ())]
        if erased and erased.intersection(map(id_digest, named)):
            raise FileError("One of its testers or members has just been erased.")
        old = set(Metric.objects.values_list("pk", flat=True))
        experiment = bundles.begin_bundle(manifest, job.actor, now)
        new = [metric.pk for metric in bundles.measured_metrics(experiment) if metric.pk not in old]
        Import.objects.filter(pk=job.pk).update(experiment=experiment, before={"new_metrics": new})
    return experiment


def _check_parts(job: Import, parts: list[Part], report: Report) -> bool:
    """Fills the spools and the job's counts. Returns whether to go on and write."""
    for done, part in enumerate(parts):

        def advance(share: float, done: int = done) -> None:
            report(Import.State.CHECKING, (done * CHECKED + share) / len(parts))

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
        for records in read_records(table, columns, layout, loader.bad, exact=is_bundle):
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
    job.zero_rows += loader.zero_rows
    if isinstance(loader, ObservationLoader):
        job.events = sorted(loader.values)
    job.duplicate_rows += prepared - new - loader.zero_rows - (loader.bad.count - unreadable)
    if not is_bundle:
        used = (
            f"{ROLE_NAMES.get(role, role)} from {quoted(table.names[at])}"
            for role, at in columns.items()
        )
        job.notes += [f"Read the {', '.join(used)}.", *table.notes(), *loader.notes()]


def _begin_writing(job: Import, digest: str, report: Report) -> None:
    job.finishes, job.digest = repeats.cut_short(job, digest), digest
    report(Import.State.WRITING, CHECKED)


def _write_parts(job: Import, parts: list[Part], report: Report) -> None:
    for part in parts:
        loader = part.loader
        loader.import_id = job.pk
        with part.spool.open("rb") as spool:
            while spool.peek(1):
                rows = pickle.load(spool)
                with taking_turns(), holding(job) as erased:
                    if erased:
                        rows = [
                            r for r in rows if erased.isdisjoint(map(id_digest, loader.ids_in(r)))
                        ]
                    loader.store_rows(rows)
                job.written_rows += len(rows)
                share = job.written_rows / job.new_rows
                report(Import.State.WRITING, CHECKED + (1 - CHECKED) * share)
