"""Connection settings for the length of a tally. The defaults suit short queries."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from django.db import connection, transaction

MEMORY_KB = 48 * 1024
ASSIGNMENTS_A_KB = 16


def for_a_few_units() -> AbstractContextManager[None]:
    """Never read a whole table, which would make the cost follow the history."""
    return _postgresql(scans="off") if connection.vendor == "postgresql" else nullcontext()


def for_all_units(assignments: int) -> AbstractContextManager[None]:
    return _postgresql(scans="on") if connection.vendor == "postgresql" else _sqlite(assignments)


@contextmanager
def _postgresql(scans: str) -> Iterator[None]:
    with transaction.atomic(), connection.cursor() as cursor:
        # Every row of the cursor is read, and compiling the query costs more than it saves.
        cursor.execute(
            f"SET LOCAL cursor_tuple_fraction = 1; SET LOCAL jit = off;"
            f"SET LOCAL work_mem = {MEMORY_KB}; SET LOCAL random_page_cost = 1.5;"
            f"SET LOCAL enable_hashjoin = {scans}; SET LOCAL enable_mergejoin = {scans};"
            f"SET LOCAL enable_seqscan = {scans}"
        )
        yield


@contextmanager
def _sqlite(assignments: int) -> Iterator[None]:
    """Cache the assignments, which are read out of order. A transaction would block writers."""
    size_kb = min(2_000 + assignments // ASSIGNMENTS_A_KB, MEMORY_KB)
    with connection.cursor() as cursor:
        (usual,) = cursor.execute("PRAGMA cache_size").fetchone()
        cursor.execute(f"PRAGMA cache_size = -{size_kb}")
        try:
            yield
        finally:
            cursor.execute(f"PRAGMA cache_size = {usual}")
