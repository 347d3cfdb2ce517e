"""Making the units of another tool's test equal to the first exposures that a query gives."""

import pickle
from array import array
from collections.abc import Iterable, Iterator
from datetime import datetime
from io import BufferedRandom
from pathlib import Path

import numpy as np
import polars as pl
from django.db.models import QuerySet

from experiments.models import Assignment, Experiment
from experiments.models.fields import to_microseconds
from experiments.transfer.imports import assignments, history
from experiments.transfer.imports.accounts import forget_empty_accounts
from experiments.transfer.imports.assignments import AssignmentLoader, FileRow
from experiments.transfer.imports.replaced import ROWS_AT_ONCE, delete_assignments
from experiments.transfer.reading.errors import BadRows
from experiments.transfer.reading.records import Record, sorted_on_disk

from .fetching import Span
from .progress import Progress


class _SourceLoader(AssignmentLoader):
    """Of the source's own rows in the span, one that differs from the query's is about to go."""

    def __init__(self, experiment: Experiment, own: QuerySet[Assignment], now: datetime) -> None:
        arms = [arm.key for arm in experiment.arms.all()]
        super().__init__(
            experiment.pk,
            arms,
            0,
            False,
            to_microseconds(now),
            randomise_by=experiment.randomise_by,
        )
        self.own, self.unchanged, self.changed = own, array("q"), 0

    def _superseded(self, batch: list[FileRow]) -> set[tuple[str, int]]:
        wanted = {row.unit: [row.arm, row.exposed_us, row.attributes] for row in batch}
        stored = self.own.filter(unit__in=wanted)
        going = set()
        for pk, unit, *content in stored.values_list(
            "pk", "unit", "arm", "exposed_us", "attributes"
        ):
            if content == wanted[unit]:
                self.unchanged.append(pk)
            else:
                going.add((unit, 0))
        self.changed += len(going)
        return going

    def _staying(self) -> QuerySet[Assignment]:
        return super()._staying().exclude(pk__in=self.own.values("pk"))

    def stale_ids(self) -> list[int]:
        ids = np.fromiter(self.own.values_list("pk", flat=True).iterator(), np.int64)
        return np.setdiff1d(ids, self.unchanged).tolist()


def mirror_assignments(
    frames: Iterable[pl.DataFrame], span: Span, folder: Path, bad: BadRows, progress: Progress
) -> None:
    source, pull = progress.source, progress.pull
    experiment = Experiment.objects.get(sources=source)
    own = Assignment.objects.filter(
        experiment=experiment, imported_by=source.record_id, exposed_us__gte=span.since_us
    )
    loader = _SourceLoader(experiment, own, pull.started_at)
    loader.bad, loader.import_id = bad, source.record_id
    with (folder / "units").open("w+b") as spool:
        new = 0
        for rows in loader.sift(sorted_on_disk(_prepared(frames, loader, progress))):
            pickle.dump(rows, spool)
            new += len(rows)
        stale = loader.stale_ids()
        for start in range(0, len(stale), ROWS_AT_ONCE):
            with progress.writing():
                batch = Assignment.objects.filter(pk__in=stale[start : start + ROWS_AT_ONCE])
                delete_assignments(experiment.pk, batch)
        if stale:
            forget_empty_accounts(experiment.pk)
        pull.removed_rows, pull.changed_rows = len(stale) - loader.changed, loader.changed
        if new:
            with progress.writing():
                assignments.make_ready(source.record, loader, pull.started_at)
            _write(_read_back(spool), new, loader, progress)
    if new or stale or not progress.follows_a_whole_pull:
        history.settle(experiment.pk, pull.started_at)


def _prepared(
    frames: Iterable[pl.DataFrame], loader: AssignmentLoader, progress: Progress
) -> Iterator[tuple[str, int, tuple]]:
    read = 0
    for frame in frames:
        for record in map(Record._make, progress.without_erased(frame, "unit").iter_rows()):
            try:
                yield loader.prepare(record)
                read += 1
            except ValueError as error:
                loader.bad.note(record.line, str(error))
    progress.check_usable(read, loader.bad)


def _read_back(spool: BufferedRandom) -> Iterator[list]:
    spool.seek(0)
    while spool.peek(1):
        yield pickle.load(spool)


def _write(batches: Iterable[list], count: int, loader: _SourceLoader, progress: Progress) -> None:
    written = 0
    for rows in filter(None, batches):
        with progress.writing():
            erased = progress.erased.among(loader.ids_in(row)[0] for row in rows)
            loader.store_rows([row for row in rows if erased.isdisjoint(loader.ids_in(row))])
            written += len(rows)
            progress.pull.new_rows = max(written - loader.changed, 0)
            progress.pull.progress = written / count
