"""Killing each process of a real `manyarm serve`, under load."""

import sqlite3
import time
from contextlib import contextmanager

import psutil
import pytest

from tests.servers import Server, free_port, wait_for
from tests.system.rig import (
    ARMS,
    QUICK,
    Traffic,
    child,
    connect,
    count,
    has_ended,
    make_updates_due,
    query,
)

pytestmark = pytest.mark.faults
SPIN = """
    CREATE TRIGGER spin BEFORE INSERT ON experiments_activity WHEN NEW.kind = 'updated' BEGIN
        SELECT COUNT(*) FROM (
            WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1e9)
            SELECT i FROM n
        );
    END
"""


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("faults"), **QUICK) as server:
        server.launch("checkout", ARMS)
        yield server


@pytest.fixture
def server(running):
    """With no update yet."""
    query(running, "UPDATE experiments_experiment SET started_at = '2999-01-01 00:00:00'")
    query(running, "DELETE FROM experiments_run WHERE job = 'update'")
    query(running, "UPDATE experiments_experiment SET snapshot_id = NULL")
    query(running, "DELETE FROM experiments_snapshot")
    return running


@contextmanager
def update_stuck_halfway(server):
    """Inside, the worker has written its snapshot but neither the weights nor the commit."""
    with connect(server) as holder:
        if isinstance(holder, sqlite3.Connection):
            holder.execute(SPIN)
            make_updates_due(server)
            wait_for(lambda: _stays_locked(holder), "the update to begin writing")
            yield
            query(server, "DROP TRIGGER spin")
        else:
            with holder.transaction():
                holder.execute("LOCK experiments_activity IN SHARE MODE")
                make_updates_due(server)
                blocked = "SELECT 1 FROM pg_locks WHERE NOT granted AND relation = %s::regclass"
                wait_for(lambda: holder.execute(blocked, ["experiments_activity"]).fetchall())
                yield


def _stays_locked(connection):
    connection.execute("PRAGMA busy_timeout = 2000")
    try:
        connection.executescript("BEGIN IMMEDIATE; ROLLBACK")
    except sqlite3.OperationalError:
        return count_running(connection) > 0
    return False


def count_running(connection):
    sql = "SELECT COUNT(*) FROM experiments_run WHERE job = 'update' AND state = 'running'"
    return connection.execute(sql).fetchone()[0]


def is_updated(server):
    return count(server, "run", "job = 'update' AND state = 'done'")


@pytest.mark.parametrize("victim", ["the server", "its worker process"])
def test_killing_the_web_server_loses_and_doubles_nothing(server, victim):
    with Traffic(server) as traffic:
        traffic.flows()
        web = child(server, "web")
        family = [web, *web.children()]
        busiest = max(family[1:], key=psutil.Process.num_threads)
        doomed = family if victim == "the server" else [busiest]
        doomed[0].kill()
        wait_for(lambda: all(map(has_ended, doomed)), "the old web processes to end")
        traffic.flows()
    assert traffic.statuses["no reply"]
    traffic.check({200, "no reply"})


def test_a_worker_killed_halfway_leaves_no_snapshot_and_the_update_is_done_again(server):
    periods = count(server, "period")
    with Traffic(server) as traffic:
        traffic.flows()
        with update_stuck_halfway(server):
            child(server, "worker").kill()
            assert (count(server, "snapshot"), count(server, "period")) == (0, periods)
        wait_for(lambda: is_updated(server), "the update")
        traffic.flows()
    traffic.check({200})
    assert count(server, "snapshot") == count(server, "run", "job = 'update' AND attempts > 1") == 1
    results = server.api("experiments/checkout/results", method="GET")
    assert sum(arm["units"] for arm in results["arms"]) >= 40
    assert server.request("GET", "/healthz/updates")[0] == 200


def test_an_update_missed_by_a_dead_scheduler_runs_once(server):
    with Traffic(server) as traffic:
        scheduler = child(server, "scheduler")
        scheduler.suspend()
        time.sleep(2)  # for the ticks that it had already sent
        make_updates_due(server)
        assert server.request("GET", "/healthz/updates")[0] == 503
        scheduler.kill()
        wait_for(lambda: is_updated(server), "the update")
        traffic.flows()
    traffic.check({200})
    assert count(server, "snapshot") == 1
    assert "The scheduler process ended (-9)" in server.log


def test_a_data_directory_in_use_is_refused(server):
    for arguments in (("serve", "--port", free_port()), ("restore", "any.zip", "--replace")):
        done = server.command(*arguments, check=False)
        assert done.returncode == 1
        assert "in use" in done.stderr


@pytest.mark.parametrize("ending", ["kill", "terminate"])
def test_serve_leaves_no_orphan_and_starts_again(server, ending):
    with Traffic(server) as traffic:
        traffic.flows()
        family = psutil.Process(server.process.pid).children(recursive=True)
        assert len(family) >= 4
        getattr(server.process, ending)()
        server.process.wait()
        wait_for(lambda: all(map(has_ended, family)), "every child to end")
        server.start()
        traffic.flows()
    traffic.check({200, "no reply"})


def test_the_log_holds_no_key_and_no_unit(server):
    with Traffic(server) as traffic:
        traffic.flows()
    log = server.log
    units = [unit for (unit,) in query(server, "SELECT unit FROM experiments_assignment")]
    assert not [secret for secret in (server.key(), *units) if secret in log]
