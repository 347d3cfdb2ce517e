"""Letting other writers in during a long job."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection


@contextmanager
def taking_turns() -> Iterator[None]:
    """For one of many writes. SQLite has no queue: a waiting writer polls, and needs gaps."""
    start = time.monotonic()
    yield
    if connection.vendor == "sqlite" and not connection.in_atomic_block:
        time.sleep(min(time.monotonic() - start, 0.1))
