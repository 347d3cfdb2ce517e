"""Keeps SQLite clear of its WAL-reset bug (sqlite.org/wal.html#walresetbug).

A checkpoint copies the write-ahead log into the database. If one starts just as another
connection's commit restarts the log, an affected version can later skip committed pages. So on
those versions SQLite's own checkpoints are off, and ours hold the write lock: nobody can commit.
The checkpoint of the last connection to close is safe, since it locks the whole file.
"""

import logging
import os
import sqlite3
import threading
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

PAUSE_SECONDS = 1.0
logger = logging.getLogger(__name__)
_tenders: dict[tuple[int, Path], threading.Thread] = {}


def is_affected(version: tuple[int, int, int]) -> bool:
    backported = (3, 44, 6) <= version < (3, 45, 0) or (3, 50, 7) <= version < (3, 51, 0)
    return version < (3, 51, 3) and not backported


class GuardedConnection(sqlite3.Connection):
    """A `factory` for `sqlite3.connect`."""

    def __init__(self, database: str | Path, *arguments: Any, **options: Any) -> None:
        super().__init__(database, *arguments, **options)
        if is_affected(sqlite3.sqlite_version_info):
            self.execute("PRAGMA wal_autocheckpoint=0")
            path = Path(database).resolve()
            tender = threading.Thread(target=_tend, args=(path, _written_at(path)), daemon=True)
            if _tenders.setdefault((os.getpid(), path), tender) is tender:
                tender.start()


def checkpoint(path: Path) -> None:
    """Two connections, since one that is in a transaction cannot checkpoint."""
    address = f"{path.as_uri()}?mode=rw"
    with (
        closing(sqlite3.connect(address, uri=True, timeout=20, isolation_level=None)) as holder,
        closing(sqlite3.connect(address, uri=True, timeout=20, isolation_level=None)) as copier,
    ):
        holder.execute("BEGIN IMMEDIATE")
        copier.execute("PRAGMA wal_checkpoint(PASSIVE)")


def try_checkpoint(path: Path) -> bool:
    """False if the database was busy. After another failure the log keeps it all until a write."""
    try:
        checkpoint(path)
    except sqlite3.Error as error:
        if error.sqlite_errorname.startswith("SQLITE_BUSY"):
            return False
        if path.exists():  # a database that was deleted has nothing to lose
            logger.warning("Could not checkpoint %s (%s).", path.name, error.sqlite_errorname)
    return True


def _tend(path: Path, seen: int | None) -> None:
    while True:
        time.sleep(PAUSE_SECONDS)
        written = _written_at(path)
        if written not in (None, seen) and try_checkpoint(path):
            seen = written


def _written_at(path: Path) -> int | None:
    with suppress(OSError):
        log = Path(f"{path}-wal").stat()
        return log.st_mtime_ns if log.st_size else None
    return None
