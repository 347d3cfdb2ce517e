"""A moment in the raw rows. Every change takes an id, so a tally at given marks never changes."""

import time
from dataclasses import dataclass
from datetime import datetime

from django.db import connection

from experiments.models import Assignment, LinkedId, Observation
from experiments.models.fields import to_microseconds

TABLES = [model._meta.db_table for model in (Assignment, Observation, LinkedId)]
LAST_REMOVAL = f"SELECT MAX(removal) FROM {Observation._meta.db_table} WHERE removal IS NOT NULL"
WRITERS_WAIT_SECONDS = 10.0
WRITERS = """
    SELECT virtualtransaction FROM pg_locks
    WHERE mode = 'RowExclusiveLock' AND pid IS DISTINCT FROM pg_backend_pid()
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
      AND relation = ANY(%s::regclass[])
"""


@dataclass(frozen=True)
class Marks:
    """The highest id of each table. Unless `settled`, rows with lower ids may yet appear."""

    assignment: int
    observation: int
    alias: int
    now_us: int
    settled: bool = True
    complete_us: int | None = None  # where a source feeds the metric: how far its rows are all in

    @property
    def closing_us(self) -> int:
        """Windows that have ended by this time are closed."""
        return self.now_us if self.complete_us is None else min(self.now_us, self.complete_us)

    def rows_since(self, earlier: "Marks") -> int | None:
        """The rows added to all three tables, or None if these marks are not the later ones."""
        steps = [
            self.assignment - earlier.assignment,
            self.observation - earlier.observation,
            self.alias - earlier.alias,
        ]
        is_later = self.now_us >= earlier.now_us and self.closing_us >= earlier.closing_us
        return sum(steps) if min(steps) >= 0 and is_later else None


def read_marks(now: datetime) -> Marks:
    highest = ", ".join(f"(SELECT COALESCE(MAX(id), 0) FROM {table})" for table in TABLES)
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {highest}, ({LAST_REMOVAL})")
        assignment, observation, alias, removal = cursor.fetchone()
    observation = max(observation, removal or 0)  # a removal takes an id, as a row does
    settled = connection.vendor != "postgresql" or _outlast_writers()
    return Marks(assignment, observation, alias, to_microseconds(now), settled)


def _outlast_writers() -> bool:
    """PostgreSQL commits ids out of order: wait for the inserts that are under way to end."""
    deadline = time.monotonic() + WRITERS_WAIT_SECONDS
    pause = 0.002
    waiting = _writers()
    while waiting and time.monotonic() < deadline:
        time.sleep(pause)
        pause = min(2 * pause, 0.25)
        waiting &= _writers()
    return not waiting


def _writers() -> set[str]:
    with connection.cursor() as cursor:
        cursor.execute(WRITERS, [TABLES])
        return {transaction for (transaction,) in cursor.fetchall()}
