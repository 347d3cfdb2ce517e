"""Connection settings for the length of a tally. The defaults suit short queries."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from django.db import connection, transaction

MEMORY_KB = 64 * 1024


def tuned(*, by_index: bool) -> AbstractContextManager[None]:
    """`by_index` is for work on a few units, which must never read a whole table."""
    return _postgresql(by_index) if connection.vendor == "postgresql" else _sqlite()


@contextmanager
def _postgresql(by_index: bool) -> Iterator[None]:
    scans = "off" if by_index else "on"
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
def _sqlite() -> Iterator[None]:
    """No transaction: here it would take the write lock."""
    with connection.cursor() as cursor:
        (usual,) = cursor.execute("PRAGMA cache_size").fetchone()
        cursor.execute(f"PRAGMA cache_size = -{MEMORY_KB}")
        try:
            yield
        finally:
            cursor.execute(f"PRAGMA cache_size = {usual}")
