"""Observations from a file."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from typing import Any

from msgspec.structs import astuple

from experiments.events import bulk, ingest
from experiments.events.ingest import ObservationItem
from experiments.events.store import Row, store_observations
from experiments.metrics.events import events_of
from experiments.metrics.kinds import KINDS
from experiments.models import Metric
from experiments.serving.inputs import check_time
from experiments.transfer.reading.labels import finder
from experiments.transfer.reading.options import Layout
from experiments.transfer.reading.records import Record, in_batches
from experiments.wording import listed, quoted

from .loader import Loader, check_past
from .matching import Line, Matcher, moment_of, name_of, note_clash
from .repeats import SAMPLE_ROWS, ask_if_shifted
from .scopes import NOT_YET_MADE, Scopes
from .zeros import Values, skips_zeros

MAX_EVENTS = 1_000


class ObservationLoader(Loader):
    """Rows wait on disk as plain tuples, which pickle faster."""

    kind = "observations"
    bundled_id: int | None = None

    def __init__(self, now_us: int, layout: Layout | None, bundled: str | None = None) -> None:
        """With no layout the rows are a bundle's, which are taken exactly as they are."""
        super().__init__()
        self.now_us, self.layout = now_us, layout
        self._check_time = check_past if layout else partial(check_time, name="the time")
        self.values: defaultdict[str, Values] = defaultdict(Values)
        self.events: set[str] = set()
        self.has_values = False
        self.corrections = 0
        self.scopes = Scopes(bundled)
        self.kinds = {
            (event, one.kind)
            for one in Metric.objects.exclude(event="")
            for event in events_of(one)
        }
        self.measured = sorted({event for event, _ in self.kinds})
        self._find = finder(self.measured if layout else [])

    def prepare(self, record: Record) -> tuple[str, int, tuple]:
        details = record.details() if record.json or record.kept else None
        event = self.event_named(record.label)
        item = ObservationItem(record.unit, event, record.id, record.value, None, details)
        row = ingest.to_row(item, self._check_time(record.time_us, self.now_us))
        if event in self.values or len(self.values) < MAX_EVENTS:
            self.values[event].count(row.value)
        row.precision_us = record.precision_us
        if record.experiment:
            row.experiment_id = self.scopes.id_of(record.experiment)
        order = (
            f"{row.key}\x01{event}"
            if row.key
            else f"\x01{row.unit}\x01{event}\x01{row.occurred_us}"
        )
        return order, record.line, (record.line, astuple(row))

    def event_named(self, label: str) -> str:
        """As a metric spells it, if one does."""
        known = self._find(label)
        return label if known is None else self.measured[known]

    def sift(self, items: Iterator[Any]) -> Iterator[list[tuple]]:
        matcher = Matcher(self.layout, self.superseded, self.bad)
        sample: list[Row] = []
        for batch in self._batches(self._happened((line, Row(*row)) for line, row in items)):
            rows = matcher.to_write(batch)
            new = [row for row in rows if not row.correction]
            self.corrections += len(rows) - len(new)
            sample += new[: SAMPLE_ROWS - len(sample)]
            if len(self.events) < MAX_EVENTS:
                self.events.update(row.event for row in rows)
            self.has_values = self.has_values or any(row.value is not None for row in rows)
            yield from in_batches(map(astuple, rows), self.batch_rows) if rows else [[]]
        self.scopes.check(self.values)
        if self.layout and not self.layout.add:
            ask_if_shifted(sample, self.superseded)

    def _happened(self, lines: Iterator[Line]) -> Iterator[Line]:
        skipped = None
        for line, row in lines:
            if skipped is None:  # sorting has now read the whole file
                skipped = self._skipping_zeros()
            if not row.value and row.event in skipped:
                self.zero_rows += 1
            else:
                yield line, row

    def _skipping_zeros(self) -> set[str]:
        return {
            event
            for event, values in self.values.items()
            if self.layout
            and skips_zeros(event, values, [k for e, k in self.kinds if e == event], self.layout)
        }

    def _batches(self, lines: Iterator[Line]) -> Iterator[list[Line]]:
        """The first row with each id, and all rows with none, those of one moment kept together."""
        batch: list[Line] = []
        for _, group in groupby(
            lines, lambda item: (name_of if item[1].key else moment_of)(item[1])
        ):
            (first_line, first), *others = group
            batch.append((first_line, first))
            for line, row in others:
                if row.key is None:
                    batch.append((line, row))
                elif (moment_of(row), row.value) != (moment_of(first), first.value):
                    note_clash(self.bad, line, row, f"line {first_line}")
            if len(batch) >= self.batch_rows:
                yield batch
                batch = []
        if batch:
            yield batch

    def store_rows(self, rows: list[Any]) -> None:
        typed = [Row(*row) for row in rows]
        for row in typed:
            row.imported_by_id = self.import_id
            if row.experiment_id == NOT_YET_MADE:
                row.experiment_id = self.bundled_id
        is_new = not any(row.correction for row in typed)
        typed.sort(key=lambda row: (row.key or "", row.event))
        if not (is_new and bulk.insert_new(bulk.as_frame(typed), self.import_id)):
            store_observations(typed)

    def ids_in(self, row: Any) -> list[str]:
        return [Row(*row).unit]

    def notes(self) -> Iterator[str]:
        if self.corrections:
            yield f"Corrections of stored observations, among the new rows: {self.corrections:,}."
        if self.scopes.foreign:
            yield f"No experiment is called {quoted(self.scopes.foreign)}: the rows count in any."
        if unread := sorted(self.events.difference(self.measured)):
            yield f"No metric reads these events yet: {listed(unread)}."
        summed = {event for event, kind in self.kinds if KINDS[kind].needs_value}
        if not self.has_values and not summed.isdisjoint(self.events):
            yield "No row has a value, yet a metric sums these events. Check --value."
