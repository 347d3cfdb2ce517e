"""Two hosts, each with a web server, a worker and a scheduler, on one PostgreSQL and one Redis."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.postgres import Postgres
from tests.servers import Server, redis_server, wait_for
from tests.system.rig import ARMS, count, make_updates_due, query

pytestmark = [pytest.mark.faults, pytest.mark.postgres, pytest.mark.redis]


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hosts")
    with Postgres() as cluster, redis_server(folder) as broker:
        shared = {"DATABASE_URL": cluster.url, "CELERY_BROKER_URL": broker}
        one, two = (Server(folder / name, MANYARM_TICK_SECONDS=1, **shared) for name in "ab")
        with ThreadPoolExecutor() as pool:  # at once, so that they race to make the tables
            starts = [pool.submit(host.__enter__) for host in (one, two)]
        try:
            for start in starts:
                start.result()
            two.key = one.key
            yield one, two
        finally:
            one.stop()
            two.stop()


def reason(host, experiment):
    return host.api("assign", {"experiment": experiment, "unit": "ada"})["reason"]


def test_there_is_one_first_administrator(hosts):
    assert sum("password:" in host.log for host in hosts) == 1


def test_no_unit_gets_two_arms_though_the_hosts_disagree_on_the_weights(hosts):
    one, two = hosts
    one.launch("checkout", ARMS)
    wait_for(lambda: reason(two, "checkout") == "assigned")

    def arms(host, units):
        asked = [{"experiment": "checkout", "unit": unit} for unit in units]
        replies = host.api("assign/batch", {"requests": asked})["assignments"]
        return dict(zip(units, (reply["arm"] for reply in replies), strict=True))

    with ThreadPoolExecutor(2) as pool:
        for turn in range(30):
            # The other host goes on with the old weights for up to a second.
            one.api("experiments/checkout", {"control_share": (0.9, 0.1)[turn % 2]}, "PATCH")
            units = [f"{turn}-{number}" for number in range(200)]
            first, second = pool.map(arms, hosts, (units, units[::-1]))
            assert first == second
    assert count(one, "assignment", "unit <> 'ada'") == 30 * 200


def test_a_pause_reaches_the_other_host(hosts):
    one, two = hosts
    one.launch("banner")
    wait_for(lambda: reason(two, "banner") == "assigned")
    one.api("experiments/banner/pause")
    assert reason(one, "banner") == "paused"
    wait_for(lambda: reason(two, "banner") == "paused", "the pause", seconds=5)


def test_the_workers_share_the_updates_and_none_runs_twice(hosts):
    one, _ = hosts
    for number in range(20):
        one.launch(f"many-{number}")
    make_updates_due(one)
    total = count(one, "experiment")

    def done(host):
        entries = [json.loads(line) for line in host.log.splitlines() if line.startswith("{")]
        return [entry["subject"] for entry in entries if entry.get("job") == "update"]

    wait_for(lambda: sum(len(done(host)) for host in hosts) >= total, "every update")
    first, second = map(done, hosts)
    assert first
    assert second
    assert len({*first, *second}) == len(first + second) == count(one, "snapshot") == total
    attempts = query(one, "SELECT DISTINCT attempts FROM experiments_run WHERE job = 'update'")
    assert attempts == [(1,)]
