"""A real server whose database, broker or disk fails under it."""

import os
import resource
from contextlib import ExitStack

import psutil
import pytest

from tests.postgres import Postgres
from tests.servers import Server, free_port, redis_server, wait_for
from tests.system.rig import ARMS, QUICK, WEB_ONLY, Traffic, child, count, make_updates_due, query

pytestmark = pytest.mark.faults
UNLIMITED = resource.RLIM_INFINITY


@pytest.mark.postgres
def test_callers_are_told_to_retry_while_postgresql_restarts(tmp_path):
    with Postgres() as cluster, Server(tmp_path, DATABASE_URL=cluster.url, **QUICK) as server:
        server.launch("checkout", ARMS)
        with Traffic(server) as traffic:
            for mode in ("immediate", "fast"):  # a crash, then an orderly restart
                traffic.flows()
                cluster.stop(mode)
                traffic.is_refused()
                assert server.request("GET", "/healthz")[0] == 503
                cluster.start()
            traffic.flows()
            make_updates_due(server)
            wait_for(lambda: count(server, "snapshot"), "the update")
        traffic.check({200, 503})
        assert [server.request("GET", "/healthz")[0] for _ in range(40)] == [200] * 40
        assert not [unit for unit in traffic.told if unit in server.log]


@pytest.mark.redis
def test_serving_goes_on_without_redis_and_the_work_asked_for_meanwhile_is_done(tmp_path):
    port = free_port()
    with ExitStack() as first_redis:
        url = first_redis.enter_context(redis_server(tmp_path, port))
        with Server(tmp_path, CELERY_BROKER_URL=url, **QUICK) as server:
            server.launch("checkout", ARMS)
            server.launch("other")
            wait_for(lambda: count(server, "run", "state = 'done'"), "the worker to be at work")
            with Traffic(server) as traffic:
                (redis,) = (
                    p for p in psutil.Process().children() if f":{port}" in str(p.cmdline())
                )
                redis.suspend()  # first it hangs, and then it dies
                server.api("experiments/other/stop")
                first_redis.close()
                traffic.flows()
                make_updates_due(server)
                traffic.flows()
                assert count(server, "snapshot") == 0
                with redis_server(tmp_path, port):
                    wait_for(lambda: count(server, "snapshot") == 2, "both updates")
            traffic.check({200})


def test_a_full_disk_gets_503_and_loses_nothing(tmp_path):
    """A limit on the size of files stands in for the disk."""
    with ExitStack() as stack:
        cluster = None
        if os.environ.get("DATABASE_URL"):  # its log's files must fit under the limit
            cluster = stack.enter_context(Postgres("--wal-segsize=1"))
        url = cluster.url if cluster else ""
        server = stack.enter_context(Server(tmp_path, WEB_ONLY, DATABASE_URL=url))
        server.launch("checkout", ARMS)

        def limit_files(size):
            if cluster:
                cluster.stop("fast")
                cluster.start(size)
            else:
                for process in child(server, "web").children():
                    process.rlimit(resource.RLIMIT_FSIZE, (size or UNLIMITED, UNLIMITED))

        limit_files(2**20)
        with Traffic(server, padding=1500) as traffic:
            traffic.is_refused()
            limit_files(None)
            traffic.flows()
        traffic.check({200, 503})
        assert cluster or query(server, "PRAGMA integrity_check") == [("ok",)]
