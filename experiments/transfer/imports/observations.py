"""Observations from a file.

One with no id gets a key made of its unit, event, time and value, and its place among rows that
share all four. So equal rows stay distinct, and a corrected or overlapping file adds only what
is new.
"""

from collections.abc import Iterator
from hashlib import blake2b
from typing import Any

import msgspec

from experiments.database.row_statements import over_rows
from experiments.events import ingest
from experiments.events.ingest import ObservationItem, Row
from experiments.metrics.kinds import KINDS
from experiments.models import Metric
from experiments.serving.inputs import check_time
from experiments.transfer.reading.labels import finder
from experiments.transfer.reading.records import Record, in_batches
from experiments.wording import listed, quoted

from .loader import Loader

STORED, TAKEN = -1, -2
# STORED or TAKEN if the key is in use, and else the number of equal rows that came with no id.
_LOOK_UP = over_rows(
    f"""
    SELECT CAST({{json_list}}(COALESCE(
        (SELECT CASE WHEN o.unit = r.unit AND o.event = r.event THEN {STORED} ELSE {TAKEN} END
         FROM experiments_observation o WHERE o.key = r.sender_id),
        (SELECT COUNT(*) FROM experiments_observation o
         WHERE o.unit = r.unit AND o.event = r.event AND o.occurred_us = r.occurred_us
           AND COALESCE(o.value, 1e300) = COALESCE(r.amount, 1e300) AND o.key IS NULL)
    )) AS text) FROM {{rows}} r""",
    sender_id='text COLLATE "C"',
    unit='text COLLATE "C"',
    event='text COLLATE "C"',
    amount="float8",
    occurred_us="bigint",
)
MAX_EVENTS = 1_000


class ObservationLoader(Loader):
    kind = "observations"

    def __init__(self, now_us: int, *, exact: bool = False) -> None:
        """Unless `exact`, an event that a metric reads matches in any letter case."""
        super().__init__()
        self.now_us = now_us
        self.events: set[str] = set()
        self.has_values = False
        self.kinds = set(Metric.objects.exclude(event="").values_list("event", "kind"))
        self.measured = sorted({event for event, _ in self.kinds})
        self._find = finder([] if exact else self.measured)

    def prepare(self, record: Record) -> tuple[str, int, tuple]:
        details = record.details() if record.json or record.kept else None
        known = self._find(record.label)
        event = record.label if known is None else self.measured[known]
        item = ObservationItem(record.unit, event, record.id, record.value, None, details)
        key, *row = ingest.to_row(item, check_time(record.time_us, self.now_us, "the time"))
        if key is None:
            digest = blake2b(repr(row[:4]).encode(), digest_size=10).hexdigest()
            # With the unit in front, key order is unit order, and both indexes fill in sequence.
            key = f"file:{record.unit[:40]}:{digest}"
        return key, record.line, (record.line, record.id is None, key, *row)

    def sift(self, items: Iterator[Any]) -> Iterator[list[tuple]]:
        for batch in in_batches(self._keyed(items), self.batch_rows):
            _, (found,) = _LOOK_UP.run([row[:5] for _, _, row in batch])
            new = []
            for (line, place, row), stored in zip(batch, msgspec.json.decode(found), strict=True):
                if stored == TAKEN:
                    self._clash(line, row[0], "a stored observation")
                elif stored != STORED and not 0 < place <= stored:
                    new.append(row)
            if len(self.events) < MAX_EVENTS:
                self.events.update(row[2] for row in new)
            self.has_values = self.has_values or any(row[3] is not None for row in new)
            yield new

    def _keyed(self, items: Iterator[Any]) -> Iterator[tuple[int, int, tuple]]:
        """Each row with its line and its place among equal rows, which is 0 if it has an id."""
        first, place = (0, False, None), 0
        for item in items:
            line, keyless, key = item[:3]
            if key != first[2]:
                first, place = item, 0
            place += 1
            if keyless:
                yield line, place, (f"{key}:{place}", *item[3:])
            elif place == 1:
                yield line, 0, item[2:]
            elif item[3:7] != first[3:7]:
                self._clash(line, key, f"line {first[0]}")

    def _clash(self, line: int, key: str, other: str) -> None:
        self.bad.note(
            line,
            f"the id {quoted(key)} belongs to {other}, which differs. If the column only numbers "
            "the rows, set --no-id.",
        )

    def write(self, rows: list[Any]) -> None:
        ingest.store_observations(list(map(Row._make, rows)))

    def notes(self) -> Iterator[str]:
        if unread := sorted(self.events.difference(self.measured)):
            yield f"No metric reads these events yet: {listed(unread)}."
        summed = {event for event, kind in self.kinds if KINDS[kind].needs_value}
        if not self.has_values and not summed.isdisjoint(self.events):
            yield "No row has a value, yet a metric sums these events. Check --value."
