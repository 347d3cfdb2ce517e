import sqlite3
from contextlib import closing

import pytest

from manyarm import checkpoints
from tests.servers import wait_for


@pytest.fixture
def database(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 40, 1))
    guarded = {"factory": checkpoints.GuardedConnection, "isolation_level": None, "timeout": 60}
    with closing(sqlite3.connect(tmp_path / "data", **guarded)) as database:
        database.executescript("PRAGMA journal_mode=WAL; CREATE TABLE rows (value)")
        yield database


def test_the_versions_with_the_fix_are_known():
    fixed = [(3, 44, 6), (3, 50, 7), (3, 51, 3), (3, 53, 0)]
    affected = [(3, 40, 1), (3, 44, 5), (3, 45, 0), (3, 50, 6), (3, 51, 0), (3, 51, 2)]
    assert list(filter(checkpoints.is_affected, fixed + affected)) == affected


def test_the_log_reaches_the_database_without_sqlites_own_checkpoints(database, tmp_path):
    assert database.execute("PRAGMA wal_autocheckpoint").fetchone() == (0,)
    database.execute("INSERT INTO rows VALUES (zeroblob(100000))")
    wait_for(lambda: (tmp_path / "data").stat().st_size > 100_000, "a checkpoint")


def test_nobody_can_commit_as_a_checkpoint_starts(database, tmp_path, monkeypatch):
    refusals, connect = [], sqlite3.connect

    def try_to_write(statement):
        if "wal_checkpoint" in statement:
            with closing(connect(tmp_path / "data", timeout=0)) as writer:
                try:
                    writer.execute("INSERT INTO rows VALUES (1)")
                except sqlite3.OperationalError as error:
                    refusals.append(error.sqlite_errorname)

    def traced(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(try_to_write)
        return connection

    monkeypatch.setattr(sqlite3, "connect", traced)
    checkpoints.checkpoint(tmp_path / "data")
    assert set(refusals) == {"SQLITE_BUSY"}


@pytest.mark.parametrize(("content", "warnings"), [(None, 0), (b"no database" * 100, 1)])
def test_a_failed_checkpoint_is_logged_unless_the_database_is_gone(
    tmp_path, caplog, content, warnings
):
    if content:
        (tmp_path / "other").write_bytes(content)
    assert checkpoints.try_checkpoint(tmp_path / "other")
    assert caplog.text.count("Could not checkpoint other") == warnings
