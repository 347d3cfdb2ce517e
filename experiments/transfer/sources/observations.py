"""Making a span's stored observations equal to the rows that its query gives."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import polars as pl
from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast
from msgspec.structs import replace

from experiments.events import bulk
from experiments.events.removal import remove_observations
from experiments.events.store import Correction, Row, store_observations
from experiments.models import Observation
from experiments.models.sources import Source
from experiments.results.arrival import unheard_of
from experiments.transfer.imports.matching import MADE_UP, Line, Matcher, name_of
from experiments.transfer.imports.observations import MAX_EVENTS
from experiments.transfer.reading.batches import reject
from experiments.transfer.reading.errors import BadRows
from experiments.transfer.reading.options import Layout
from experiments.wording import quoted

from .differences import Spool, count_parts, differences
from .errors import SourceError
from .fetching import Span
from .progress import Progress

WANTED = {"line": pl.UInt32, **bulk.SCHEMA}
STORED = {"id": pl.Int64, **bulk.SCHEMA}
NAME = ["key", "event"]
READ_AT_ONCE, MATCHED_AT_ONCE = 50_000, 1_000
READING_SHARE = 0.3


def mirror_observations(
    frames: Iterable[pl.DataFrame], span: Span, folder: Path, bad: BadRows, progress: Progress
) -> None:
    own = Observation.objects.filter(imported_by=progress.source.record_id)
    in_span = own.filter(occurred_us__gte=span.since_us, occurred_us__lt=span.until_us)
    with Spool(folder, WANTED) as wanted, Spool(folder, STORED) as stored:
        for frame in frames:
            _meet_events(set(frame["event"].unique()), progress)
            wanted.add(frame)
        progress.check_usable(wanted.rows, bad)
        for frame in _read_stored(in_span):
            stored.add(frame)
        count, by = count_parts(wanted, stored), pl.coalesce("key", "unit")
        parts = zip(wanted.parts(count, by), stored.parts(count, by), strict=True)
        for done, (wanted_part, stored_part) in enumerate(parts):
            progress.advance(READING_SHARE + (1 - READING_SHARE) * done / count)
            new, gone = differences(_once_each(wanted_part, bad), stored_part, list(bulk.SCHEMA))
            _apply(*_but_for_dropped_ids(new, gone, progress.source), bad, progress)


def _meet_events(events: set[str], progress: Progress) -> None:
    source = progress.source
    if not (new := events.difference(source.events)):
        return
    if len(source.events) + len(new) > MAX_EVENTS:
        raise SourceError(f"The query gives over {MAX_EVENTS:,} event names. Check its `event`.")
    shared = {*source.shared_events, *(new - unheard_of(new))}
    progress.remember(events=sorted({*source.events, *new}), shared_events=sorted(shared))


def _read_stored(rows: QuerySet[Observation]) -> Iterator[pl.DataFrame]:
    as_text = Cast("properties", TextField())
    columns = [as_text if name == "properties" else name for name in STORED]
    found = rows.values_list(*columns).iterator(READ_AT_ONCE)
    while batch := list(islice(found, READ_AT_ONCE)):
        frame = pl.DataFrame(batch, schema=STORED, orient="row")
        yield frame.with_columns(bulk.in_one_spelling(frame["properties"]))


def _once_each(rows: pl.DataFrame, bad: BadRows) -> pl.DataFrame:
    """A repeat of a row with an id is dropped. Of rows that share an id and differ, the latest
    counts, whatever order the database gave them in."""
    if rows["key"].drop_nulls().n_unique() == rows["key"].count():
        return rows
    named = rows.drop_nulls("key").unique(list(bulk.SCHEMA))
    named = named.sort("occurred_us", pl.exclude("line", "occurred_us"))
    is_earlier = ~named.select(pl.struct(NAME).is_last_distinct()).to_series()
    named = reject(
        named,
        is_earlier,
        bad,
        lambda row: f"the id {quoted(row['key'])} is on rows that differ. The latest one counts.",
    )
    return pl.concat([named, rows.filter(pl.col("key").is_null())])


def _events_of_others(source: Source) -> list[str]:
    lists = Source.objects.exclude(pk=source.pk).values_list("events", flat=True)
    return [event for events in lists for event in events]


def _but_for_dropped_ids(
    new: pl.DataFrame, gone: pl.DataFrame, source: Source
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A row that was stored without its id, which another source held, has not changed."""
    lost_id = pl.col("key").is_null() & pl.col("event").is_in(_events_of_others(source))
    content = [name for name in bulk.SCHEMA if name != "key"]
    new, still_gone = differences(new, gone.filter(lost_id), content)
    return new, pl.concat([gone.filter(~lost_id), still_gone])


def _apply(new: pl.DataFrame, gone: pl.DataFrame, bad: BadRows, progress: Progress) -> None:
    changed = new.join(gone, NAME, how="semi")
    new, removed = new.join(gone, NAME, how="anti"), gone.join(new, NAME, how="anti")
    if gone.height:
        progress.unsettle(gone.select(pl.min("occurred_us")).item())
    for ids in removed["id"].to_frame().iter_slices(MATCHED_AT_ONCE):
        with progress.writing():
            rows = Observation.objects.filter(pk__in=ids["id"].to_list())
            progress.pull.removed_rows += remove_observations(rows)
    for batch in changed.iter_slices(MATCHED_AT_ONCE):
        with progress.writing():
            corrections = bulk.as_rows(progress.without_erased(batch, "unit"))
            store_observations([_as_own(row, progress.source) for row in corrections])
            progress.pull.changed_rows += len(corrections)
    # In the order of the ids, as every writer takes them, or two would deadlock.
    for batch in new.sort("key", "event" if new["key"].count() else "unit").iter_slices(
        bulk.rows_at_once()
    ):
        _add(batch, bad, progress)


def _add(rows: pl.DataFrame, bad: BadRows, progress: Progress) -> None:
    """In bulk, unless some of them may be stored already."""
    source = progress.source
    is_shared = pl.col("event").is_in([*source.shared_events, *_events_of_others(source)])
    doubtful, sure = rows.filter(is_shared), rows.filter(~is_shared)
    with progress.writing():
        sure = progress.without_erased(sure, "unit")
        if bulk.insert_new(sure, source.record_id):
            progress.pull.new_rows += sure.height
        else:
            doubtful = rows
    for batch in doubtful.iter_slices(MATCHED_AT_ONCE):
        with progress.writing():
            _add_by_matching(progress.without_erased(batch, "unit"), bad, progress)


class _SourceMatcher(Matcher):
    """What an application or a file gave first is corrected, and stays theirs. What another source
    gave is left alone, or the two would take turns to correct it.

    A row that counts in every experiment never gives way to one that counts in a single one.
    """

    def __init__(self, source: Source, bad: BadRows) -> None:
        super().__init__(Layout(add=True), [source.record_id], bad)
        self._sources = set(Source.objects.values_list("record", flat=True))

    def to_write(self, lines: list[Line]) -> list[Row]:
        holders = self.stored_by_name(lines)
        return super().to_write(
            [(line, self._apart_from(holders.get(name_of(row)), row)) for line, row in lines]
        )

    def _apart_from(self, holder: Row | None, row: Row) -> Row:
        """Two tables may each have an order 7, and two experiments may each have their own source
        on one table. Then the later row is stored too, without the id."""
        if holder is None or holder.imported_by_id not in self._sources:
            return row
        is_another = holder.unit != row.unit and holder.occurred_us != row.occurred_us
        scopes = {holder.experiment_id, row.experiment_id}
        counts_elsewhere = len(scopes) > 1 and None not in scopes
        return replace(row, key=None) if is_another or counts_elsewhere else row

    def _correction(self, stored: Row, row: Row) -> Row | None:
        if stored.imported_by_id in self._sources:
            return row if stored.experiment_id and not row.experiment_id else None
        if stored.experiment_id is None:
            row = replace(row, experiment_id=None)
        return super()._correction(stored, row)


def _add_by_matching(rows: pl.DataFrame, bad: BadRows, progress: Progress) -> None:
    lines = list(zip(rows["line"], bulk.as_rows(rows), strict=True))
    written = _SourceMatcher(progress.source, bad).to_write(lines)
    corrections = [row for row in written if row.correction]
    new = [_as_own(row, progress.source) for row in written if not row.correction]
    if written:
        store_observations(corrections + new)
    progress.pull.new_rows += len(new)
    progress.pull.changed_rows += len(corrections)


def _as_own(row: Row, source: Source) -> Row:
    """It takes the place of any row with its id, such as its own self from before the span."""
    if row.key is None or row.key.startswith(MADE_UP):
        return replace(row, key=None, imported_by_id=source.record_id)
    return replace(row, imported_by_id=source.record_id, correction=Correction())
