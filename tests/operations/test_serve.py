"""The real processes: web server, worker and scheduler."""

import json
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import pytest

from tests.servers import Server, redis_server, wait_for

STARTED_TWO_DAYS_AGO = """
from datetime import timedelta
from django.db.models import F
from experiments.models import Experiment
Experiment.objects.filter(key="nightly").update(started_at=F("started_at") - timedelta(days=2))
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serve")
    with Server(folder, ("--web-processes", "2"), MANYARM_TICK_SECONDS=1) as server:
        yield server


def expect_an_update_unasked(server):
    server.launch("nightly")
    server.api("assign", {"experiment": "nightly", "unit": "ann"})
    server.python(STARTED_TWO_DAYS_AGO)
    (update,) = wait_for(lambda: server.api("experiments/nightly/updates", method="GET")["results"])
    assert update["units"] == 1


def test_the_scheduler_and_the_worker_update_with_no_one_asking(server):
    expect_an_update_unasked(server)


@pytest.mark.redis
def test_they_do_so_through_redis_too(tmp_path):
    with (
        redis_server(tmp_path) as url,
        Server(tmp_path, CELERY_BROKER_URL=url, MANYARM_TICK_SECONDS=1) as server,
    ):
        expect_an_update_unasked(server)
    assert not (tmp_path / "data/broker.sqlite3").exists()


def test_the_first_start_prints_the_address_and_a_random_password(server):
    wait_for(lambda: f"{server.url}/admin/" in server.log)
    assert len(server.password) >= 20
    assert (server.folder / "data/secret_key").stat().st_mode & 0o077 == 0


def test_racing_first_requests_agree_while_the_weights_move(server):
    server.launch("race")

    def ask(turn):
        if turn % 8 == 7:
            server.api("experiments/race", {"control_share": turn % 10 / 11}, "PATCH")
        units = range(turn * 25, turn * 25 + 200)[:: 1 if turn % 2 else -1]
        requests = [{"experiment": "race", "unit": unit} for unit in units]
        replies = server.api("assign/batch", {"requests": requests})["assignments"]
        return {(unit, reply["arm"]) for unit, reply in zip(units, replies, strict=True)}

    with ThreadPoolExecutor(8) as pool:
        served = set().union(*pool.map(ask, range(48)))
    assert len(served) == len(dict(served)) == 47 * 25 + 200
    server.command("recompute", "race")
    arms = server.api("experiments/race/results", method="GET")["arms"]
    assert {arm["key"]: arm["units"] for arm in arms} == {
        key: sum(arm == key for _, arm in served) for key in ("control", "green")
    }


def test_racing_retries_of_observations_count_once(server):
    def send(turn):
        items = [{"id": n, "unit": n, "event": "buy"} for n in range(turn * 50, turn * 50 + 200)]
        return server.api("observations", {"observations": items[:: 1 if turn % 2 else -1]})

    with ThreadPoolExecutor(8) as pool:
        assert sum(receipt["accepted"] for receipt in pool.map(send, range(24))) == 23 * 50 + 200


def test_a_pause_holds_in_every_process_for_the_next_request(server):
    server.launch("switch")
    for step, reason in [("pause", "paused"), ("resume", "assigned")] * 3:
        server.api(f"experiments/switch/{step}")
        replies = [server.api("assign", {"experiment": "switch", "unit": 1}) for _ in range(6)]
        assert {reply["reason"] for reply in replies} == {reason}


def test_a_chunked_body_is_read_whole(server):
    body = json.dumps({"observations": [{"unit": "ann", "event": "view"}] * 3000}).encode()
    connection = HTTPConnection("127.0.0.1", server.port)
    chunks = (body[start : start + 5000] for start in range(0, len(body), 5000))
    connection.request("POST", "/api/v1/observations", chunks, {"X-API-Key": server.key()})
    assert json.load(connection.getresponse())["accepted"] == 3000
    connection.close()
