"""One thread that does a web process's serving queries, and commits them in groups.

Requests that arrive while a commit is on its way to disk share the next one. Each still waits
for its own rows to be durable. It also gives SQLite the single writer that it wants.
"""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from django.db import Error, OperationalError, connection
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created

Row = TypeVar("Row")
Outcome = TypeVar("Outcome")

GROUP_ROWS = 2_000
PATIENCE_SECONDS = 30
CHECK_CONNECTION_SECONDS = 5
TUNING = {
    # A plan that is prepared while a table is nearly empty must not scan it once it is full.
    "postgresql": ("SET enable_seqscan = off", "SET jit = off"),
    # One batch dirties more index pages than the default cache, or the default log, holds.
    "sqlite": ("PRAGMA cache_size = -16000", "PRAGMA wal_autocheckpoint = 8000"),
}


@dataclass(slots=True)
class _Request:
    store: Callable[[list[Any]], list[Any]]
    rows: list[Any]
    done: threading.Lock = field(default_factory=threading.Lock)
    outcomes: list[Any] = field(default_factory=list)
    error: Exception | None = None


_queue: SimpleQueue[_Request] = SimpleQueue()
_thread: threading.Thread | None = None


def start() -> None:
    """Until this is called, as in commands and workers, callers do their own queries."""
    global _thread
    if _thread is None:
        _thread = threading.Thread(target=_serve, name="writer", daemon=True)
        _thread.start()


def submit(store: Callable[[list[Row]], list[Outcome]], rows: list[Row]) -> list[Outcome]:
    """Call `store`, which gives one outcome a row, on these rows and any others' that wait."""
    if _thread is None:
        return store(rows)
    request = _Request(store, rows)
    request.done.acquire()
    _queue.put(request)
    if not request.done.acquire(timeout=PATIENCE_SECONDS):
        raise OperationalError("The database did not answer in time.")
    if request.error:
        raise request.error
    return request.outcomes


def call(read: Callable[[], Outcome]) -> Outcome:
    """Run a query on the writer's connection, so that request threads need none."""
    return submit(lambda _: [read()], [None])[0]


def is_current_thread() -> bool:
    return threading.current_thread() is _thread


def _tune(connection: BaseDatabaseWrapper, **signal: Any) -> None:
    if is_current_thread():
        with connection.cursor() as cursor:
            for statement in TUNING[connection.vendor]:
                cursor.execute(statement)


def _serve() -> None:
    connection_created.connect(_tune)
    checked = 0.0
    while True:
        groups = _take()
        if time.monotonic() - checked > CHECK_CONNECTION_SECONDS:
            connection.close_if_unusable_or_obsolete()
            checked = time.monotonic()
        for store, requests in groups.items():
            _commit(store, requests)


def _take() -> dict[Callable[..., Any], list[_Request]]:
    groups: dict[Callable[..., Any], list[_Request]] = {}
    rows = 0
    while rows < GROUP_ROWS:
        try:
            request = _queue.get(block=not groups)
        except Empty:
            break
        groups.setdefault(request.store, []).append(request)
        rows += len(request.rows)
    return groups


def _commit(store: Callable[..., Any], requests: list[_Request]) -> None:
    try:
        outcomes = store([row for request in requests for row in request.rows])
    except Exception as error:
        for request in requests:
            request.error = error
        if isinstance(error, Error):
            connection.close()  # it may be broken; the next group opens a new one
    else:
        start = 0
        for request in requests:
            request.outcomes = outcomes[start : start + len(request.rows)]
            start += len(request.rows)
    finally:
        for request in requests:
            request.done.release()
