"""Observations from a file.

One with no id gets a key made of its unit, event, time and value, and its place among rows that
share all four. So equal rows stay distinct, and a corrected or overlapping file adds only what
is new.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from hashlib import blake2b
from itertools import starmap
from typing import Any

import msgspec

from experiments.database.row_statements import over_rows
from experiments.events import ingest
from experiments.events.ingest import ObservationItem
from experiments.events.store import Row, store_observations
from experiments.metrics.kinds import KINDS
from experiments.models import Metric
from experiments.serving.inputs import check_time
from experiments.transfer.reading.labels import finder
from experiments.transfer.reading.options import Layout
from experiments.transfer.reading.records import Record, in_batches
from experiments.wording import listed, quoted

from .loader import Loader, check_past
from .repeats import SAMPLE_ROWS, ask_if_shifted
from .zeros import Values, skips_zeros

STORED, TAKEN = -1, -2
# STORED or TAKEN if the key is in use. Else the number of equal rows that are known in another
# way: by no key, by an id if this row has none, or by an import's own key if it has one.
_STANDS = """o.removal IS NULL AND (r.superseded IS NULL OR o.imported_by_id IS NULL
    OR replace(r.superseded, ',' || o.imported_by_id || ',', '') = r.superseded)"""
_LOOK_UP = over_rows(
    f"""
    SELECT CAST({{json_list}}(COALESCE(
        (SELECT CASE WHEN o.unit = r.unit AND o.event = r.event THEN {STORED} ELSE {TAKEN} END
         FROM experiments_observation o WHERE o.key = r.sender_id AND o.event = r.event
           AND {_STANDS}),
        (SELECT COUNT(*) FROM experiments_observation o
         WHERE o.unit = r.unit AND o.event = r.event AND o.occurred_us = r.occurred_us
           AND COALESCE(o.value, 1e300) = COALESCE(r.amount, 1e300) AND {_STANDS}
           AND (o.key IS NULL OR substr(r.sender_id, 1, 5) <> substr(o.key, 1, 5)
                AND 'file:' IN (substr(r.sender_id, 1, 5), substr(o.key, 1, 5))))
    )) AS text) FROM {{rows}} r""",
    sender_id='text COLLATE "C"',
    unit='text COLLATE "C"',
    event='text COLLATE "C"',
    amount="float8",
    occurred_us="bigint",
    superseded="text",  # import ids, each between commas
)
MAX_EVENTS = 1_000


class FileRow(msgspec.Struct, gc=False):
    """Rows wait on disk as plain tuples in this order, which pickle faster."""

    line: int
    has_id: bool
    key: str
    content: tuple[str, str, float | None, int]  # unit, event, value, occurred_us
    properties: dict[str, Any] | None


class ObservationLoader(Loader):
    kind = "observations"

    def __init__(self, now_us: int, layout: Layout | None) -> None:
        """With no layout the rows are a bundle's, which are taken exactly as they are."""
        super().__init__()
        self.now_us, self.layout = now_us, layout
        self._check_time = check_past if layout else partial(check_time, name="the time")
        self.values: defaultdict[str, Values] = defaultdict(Values)
        self.events: set[str] = set()
        self.has_values = False
        self.kinds = set(Metric.objects.exclude(event="").values_list("event", "kind"))
        self.measured = sorted({event for event, _ in self.kinds})
        self._find = finder(self.measured if layout else [])

    def prepare(self, record: Record) -> tuple[str, int, tuple]:
        details = record.details() if record.json or record.kept else None
        known = self._find(record.label)
        event = record.label if known is None else self.measured[known]
        item = ObservationItem(record.unit, event, record.id, record.value, None, details)
        row = ingest.to_row(item, self._check_time(record.time_us, self.now_us))
        if event in self.values or len(self.values) < MAX_EVENTS:
            self.values[event].count(row.value)
        key, content = row.key, (row.unit, row.event, row.value, row.occurred_us)
        if key is None:
            # Stored keys depend on this exact text.
            digest = blake2b(repr(list(content)).encode(), digest_size=10).hexdigest()
            # With the unit in front, key order is unit order, and both indexes fill in sequence.
            key = f"file:{record.unit[:40]}:{digest}"
        return key, record.line, (record.line, record.id is not None, key, content, row.properties)

    def sift(self, items: Iterator[Any]) -> Iterator[list[tuple]]:
        superseded = f",{','.join(map(str, self.superseded))}," if self.superseded else None
        matched: Counter[int] = Counter()  # each stored row stands for one equal row of the file
        sample: list[Row] = []
        rows = self._keyed(self._happened(starmap(FileRow, items)))
        for batch in in_batches(rows, self.batch_rows):
            _, (found,) = _LOOK_UP.run([(row.key, *row.content, superseded) for row in batch])
            new = []
            for row, stored in zip(batch, msgspec.json.decode(found), strict=True):
                if stored == TAKEN:
                    self._clash(row.line, row.key, "a stored observation")
                elif self._may_match(row, stored) and matched[hash(row.content)] < stored:
                    matched[hash(row.content)] += 1
                elif stored != STORED:
                    new.append((row.key, *row.content, row.properties))
            sample += starmap(Row, new[: SAMPLE_ROWS - len(sample)])
            if len(self.events) < MAX_EVENTS:
                self.events.update(event for _, _, event, _, _, _ in new)
            if not self.has_values:
                self.has_values = any(value is not None for _, _, _, value, _, _ in new)
            yield new
        if self.layout and not self.layout.add:
            ask_if_shifted(sample, self.superseded)

    def _may_match(self, row: FileRow, stored: int) -> bool:
        """In a bundle, a row with an id and an equal one with none are two."""
        return stored > 0 and not (row.has_id and self.layout is None)

    def _happened(self, rows: Iterator[FileRow]) -> Iterator[FileRow]:
        skipped = None
        for row in rows:
            if skipped is None:  # sorting has now read the whole file
                skipped = self._skipping_zeros()
            _, event, value, _ = row.content
            if not value and event in skipped:
                self.zero_rows += 1
            else:
                yield row

    def _skipping_zeros(self) -> set[str]:
        return {
            event
            for event, values in self.values.items()
            if self.layout
            and skips_zeros(event, values, [k for e, k in self.kinds if e == event], self.layout)
        }

    def _keyed(self, rows: Iterator[FileRow]) -> Iterator[FileRow]:
        """The first row with each id, and every row with none, its place added to its key."""
        key, place = None, 0
        for row in rows:
            if row.key != key:
                first, key, place = row, row.key, 0
            place += 1
            if not row.has_id:
                row.key = f"{key}:{place}"
                yield row
            elif place == 1:
                yield row
            elif row.content != first.content:
                self._clash(row.line, row.key, f"line {first.line}")

    def _clash(self, line: int, key: str, other: str) -> None:
        self.bad.note(
            line,
            f"the id {quoted(key)} belongs to {other}, which differs. If the column only numbers "
            "the rows, set --no-id.",
        )

    def store_rows(self, rows: list[Any]) -> None:
        store_observations([Row(*row, imported_by_id=self.import_id) for row in rows])

    def ids_in(self, row: Any) -> list[str]:
        _, unit, *_ = row
        return [unit]

    def notes(self) -> Iterator[str]:
        if unread := sorted(self.events.difference(self.measured)):
            yield f"No metric reads these events yet: {listed(unread)}."
        summed = {event for event, kind in self.kinds if KINDS[kind].needs_value}
        if not self.has_values and not summed.isdisjoint(self.events):
            yield "No row has a value, yet a metric sums these events. Check --value."
