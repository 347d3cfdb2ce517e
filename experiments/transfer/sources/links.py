"""Making a source's links equal to the pairs that its query gives.

Each link that it made has an entry. So a link that a person has since undone is not made again.
"""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import polars as pl
from django.db.models import Q

from experiments.models.imports import UndoEntry
from experiments.serving.unlinking import unlink
from experiments.transfer.imports.links import LinkLoader
from experiments.transfer.reading.errors import BadRows
from experiments.transfer.reading.records import Record

from .differences import Spool, count_parts
from .fetching import Span
from .progress import Progress

# As in a record, `label` is the anonymous id.
WANTED = {"line": pl.UInt32, "label": pl.String, "unit": pl.String, "time_us": pl.Int64}
STORED = {"id": pl.Int64, "label": pl.String, "unit": pl.String}
PAIR = ["label", "unit"]
READ_AT_ONCE = 50_000


def mirror_links(
    frames: Iterable[pl.DataFrame], span: Span, folder: Path, bad: BadRows, progress: Progress
) -> None:
    made = UndoEntry.objects.filter(job=progress.source.record_id)
    in_span = made.filter(Q(time_us=None) | Q(time_us__gte=span.since_us))
    with Spool(folder, WANTED) as wanted, Spool(folder, STORED) as stored:
        for frame in frames:
            wanted.add(frame)
        progress.check_usable(wanted.rows, bad)
        entries = in_span.values_list("pk", "unit", "label").iterator(READ_AT_ONCE)
        while batch := list(islice(entries, READ_AT_ONCE)):
            stored.add(pl.DataFrame(batch, schema=STORED, orient="row"))
        count, by = count_parts(wanted, stored), pl.col("label")
        parts = zip(wanted.parts(count, by), stored.parts(count, by), strict=True)
        for done, (pairs, known) in enumerate(parts):
            _undo(known.join(pairs, PAIR, how="anti"), progress)
            # Where one device has had two users, the first keeps it.
            new = pairs.join(known, PAIR, how="anti").sort("time_us", *PAIR)
            new = new.unique(PAIR, keep="first", maintain_order=True)
            for number, rows in enumerate(new.iter_slices(LinkLoader.batch_rows)):
                with progress.writing():
                    _link(progress.without_erased(rows, *PAIR), bad, progress)
                    share = number * LinkLoader.batch_rows / new.height
                    progress.pull.progress = (done + share) / count


def _undo(gone: pl.DataFrame, progress: Progress) -> None:
    for rows in gone.iter_slices(LinkLoader.batch_rows):
        with progress.writing():
            for anonymous, unit in rows.select(PAIR).iter_rows():
                progress.pull.removed_rows += unlink(anonymous, unit)
            UndoEntry.objects.filter(pk__in=rows["id"].to_list()).delete()


def _link(rows: pl.DataFrame, bad: BadRows, progress: Progress) -> None:
    loader = LinkLoader()
    loader.bad, loader.import_id = bad, progress.source.record_id
    entries = UndoEntry.objects.filter(job=loader.import_id, unit__in=rows["label"].to_list())
    earlier = set(entries.values_list("unit", "label"))
    items = []
    for line, anonymous, unit, time_us in rows.iter_rows():
        try:
            if (anonymous, unit) not in earlier:
                record = Record(line, unit, anonymous, 0, None, None, None, None, None, None, None)
                items.append(loader.prepare(record)[-1])
                loader.times_us[anonymous, unit] = time_us
        except ValueError as error:
            bad.note(line, str(error))
    for new in loader.sift(iter(items)):
        loader.store_rows(new)
        progress.pull.new_rows += len(new)
