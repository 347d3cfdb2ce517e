import asyncio
import socket
import threading
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import pytest

from manyarm_sdk import AsyncClient, Client


@pytest.mark.parametrize(
    ("url", "key", "fault"),
    [("localhost:8000", "key", "must look like"), ("http://127.0.0.1", None, "key is needed")],
)
def test_a_bad_url_or_key_is_refused_at_once(url, key, fault):
    with pytest.raises(ValueError, match=fault):
        Client(url, key)


@pytest.mark.parametrize("fault", [500, 401, 302, 200, "hang", "trickle", "lose_reply"])
def test_any_failure_gives_the_default(stub, fault):
    stub.faults["assign"].append(fault)
    with Client(stub.url, "key", timeout=0.1) as client:
        answer = client.assign("checkout", "u", default="old")
    assert (answer.arm, answer.enrolled, answer.reason) == ("old", False, "unavailable")


def test_a_name_lookup_that_hangs_gives_the_default(stub, monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: stub.stopped.wait() and [])
    assert Client(stub.url, "key", timeout=0.05).assign("checkout", 1, default="old").arm == "old"


def test_callers_stop_waiting_after_three_failures_and_later_try_again(stub, monkeypatch):
    stub.faults["assign"].extend([500] * 3)
    with Client(stub.url, "key", timeout=5) as client:
        assert {client.assign("checkout", "u").reason for _ in range(10)} == {"unavailable"}
        assert stub.sent("assign") == []
        monkeypatch.setattr("manyarm_sdk.client.monotonic", lambda: client._rest_until)
        assert [client.assign("checkout", "u").arm for _ in range(2)] == ["green", "green"]


def test_a_kept_connection_that_the_server_closed_is_replaced(stub):
    stub.faults["assign"].append("close_after_reply")
    with Client(stub.url, "key", timeout=5) as client:
        assert [client.assign("checkout", "u").arm for _ in range(2)] == ["green", "green"]


@pytest.mark.parametrize("unit", [None, "", 1.5, True, "\ud800", "a\0", "x" * 256, object()])
def test_what_cannot_be_a_unit_gets_the_default_and_is_never_sent(stub, unit):
    with Client(stub.url, "key") as client:
        assert client.assign("checkout", unit).reason == "invalid_request"
        client.track("purchase", unit)
    assert client.delivery == (0, 1, 0)
    assert not stub.bodies


def test_values_as_applications_hold_them_are_sent_as_json(stub):
    when = datetime(2026, 3, 2, tzinfo=UTC)
    with Client(stub.url, "key") as client:
        properties = {"price": Decimal("9.5"), "rate": float("nan")}
        client.track("buy", UUID(int=1), Decimal(25), properties=properties, id=7, timestamp=when)
    assert stub.sent("observations") == [
        {
            "id": "7",
            "unit": str(UUID(int=1)),
            "event": "buy",
            "value": 25,
            "properties": {"price": "9.5", "rate": None},
            "timestamp": when.isoformat(),
        }
    ]


def test_a_timestamp_may_be_text_a_date_or_unix_time(stub):
    with Client(stub.url, "key") as client:
        for when in ("2027-01-31T09:30:00Z", date(2027, 1, 31), 1_800_000_000, float("nan")):
            client.track("buy", "ann", timestamp=when)
    sent = [observation["timestamp"] for observation in stub.sent("observations")]
    assert sent == ["2027-01-31T09:30:00Z", "2027-01-31", 1_800_000_000]
    assert client.delivery.dropped == 1


def test_one_bad_observation_costs_no_other(stub):
    circular, drops = {}, []
    circular["self"] = circular
    with Client(stub.url, "key", on_drop=lambda count, _: drops.append(count)) as client:
        for number in range(20):
            client.track("buy", number, properties=circular if number == 7 else None)
        client.track("buy", "u", float("inf"))
    assert [int(item["unit"]) for item in stub.sent("observations")] == [*range(7), *range(8, 20)]
    assert (client.delivery, sum(drops)) == ((19, 2, 0), 2)


def test_track_uses_no_socket_on_the_calling_thread_and_the_background_retries(stub, monkeypatch):
    threads, arrived = set(), threading.Event()
    stub.faults["observations"].append(503)
    client = Client(stub.url, "key", flush_interval=0.01)
    request = client._transport.request

    def spy(*arguments):
        threads.add(threading.current_thread())
        reply = request(*arguments)
        arrived.set()
        return reply

    monkeypatch.setattr(client._transport, "request", spy)
    for number in range(1500):
        client.track("buy", number)
    assert arrived.wait(30)
    assert threading.current_thread() not in threads
    client.close()
    assert len(stub.sent("observations")) == 1500


def test_retry_after_is_obeyed_even_by_a_flush(stub):
    stub.faults["observations"].append(429)
    with Client(stub.url, "key", exit_timeout=0.4) as client:
        client.track("buy", "u")
    assert (client.delivery, stub.sent("observations")) == ((0, 1, 0), [])


def test_a_link_that_fails_is_sent_later(stub):
    stub.faults["links"].append(500)
    with Client(stub.url, "key") as client:
        assert not client.link("visitor", 7)
    assert stub.sent("links") == [{"anonymous": "visitor", "unit": "7"}]


def test_the_event_loop_runs_while_an_assignment_waits(stub):
    stub.faults["assign"].append("hang")

    async def main():
        async with AsyncClient(stub.url, "key", timeout=30) as client:
            waiting = asyncio.create_task(client.assign("checkout", "u", default="old"))
            while stub.faults["assign"]:
                await asyncio.sleep(0.005)
            assert (await client.assign("checkout", "v")).arm == "green"
            assert not waiting.done()
            stub.stopped.set()
            assert (await waiting).arm == "old"

    asyncio.run(main())
