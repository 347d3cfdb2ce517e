"""Input at and past each limit, on a real server whose memory is capped."""

import contextlib
import gzip
import http.client
import json
import resource
import sys

import pytest

from experiments import limits
from tests.servers import Server
from tests.system.odd_values import spoilt
from tests.system.rig import WEB_ONLY, child

pytestmark = [
    pytest.mark.faults,
    pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit"),
]
# The cap counts address space, of which threads and allocators reserve about twice what they use.
HEADROOM = 450 * 2**20
MB = 2**20
ROUTES = (
    *("/api/v1/assign", "/api/v1/assign/batch", "/api/v1/observations", "/api/v1/links"),
    *("/api/v1/exposures", "/api/v1/experiments", "/ofrep/v1/evaluate/flags", "/v1/batch"),
)
OBSERVATION = {"id": None, "unit": "ada", "event": "purchase", "value": 1, "timestamp": None}
SHAPES = {
    "/api/v1/assign": {"experiment": "checkout", "unit": "new", "attributes": {}, "period": 1},
    "/api/v1/observations": {"observations": [OBSERVATION | {"properties": {}}], "sent_at": None},
    "/api/v1/links": {"anonymous": "device", "unit": "bob"},
    "/ofrep/v1/evaluate/flags/checkout": {"context": {"targetingKey": "new", "plan": "pro"}},
    "/v1/batch": {
        "batch": [
            {"event": "purchase", "userId": "ada", "anonymousId": None, "messageId": None}
            | {"timestamp": None, "properties": {"revenue": 1, "plan": "pro"}}
        ],
        "sentAt": None,
    },
    "/api/v1/exposures": {
        "exposures": [
            {"experiment": "checkout", "unit": "new", "arm": "green", "period": 1}
            | {"timestamp": None, "attributes": {}}
        ]
    },
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("limits"), WEB_ONLY, MANYARM_CLIENT_RATE=10) as server:
        server.launch("checkout", kind="sum", segment_by=["n", "plan"])
        server.api("assign", {"experiment": "checkout", "unit": "ada"})
        web = max(child(server, "web").children(), key=lambda process: process.num_threads())
        cap = web.memory_info().data + HEADROOM
        web.rlimit(resource.RLIMIT_DATA, (cap, cap))
        yield server
        assert web.is_running()
        assert '"level": "error"' not in server.log


def status_of(server, path, body, **headers):
    """The server may answer and hang up before a body that is too large has all been sent."""
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
    with contextlib.suppress(ConnectionError):
        connection.request(
            "POST", path, body, {"Authorization": f"Bearer {server.key()}"} | headers
        )
    with connection.getresponse() as response:
        return response.status


def test_a_body_past_a_limit_is_refused_on_every_route(server):
    inflates_to_1_gb = gzip.compress(bytes(1024 * MB), 1)
    for path in ROUTES:
        assert status_of(server, path, b"{}", **{"Content-Length": str(10**10)}) == 413
        assert status_of(server, path, iter([b" " * MB] * 11)) == 413
        assert status_of(server, path, inflates_to_1_gb, **{"Content-Encoding": "gzip"}) == 413
        assert status_of(server, path, b"[" + b"{}," * 3_000_000 + b"{}]") == 413
        assert status_of(server, path, b"[" * 100_000 + b"]" * 100_000) == 400


def test_the_bodies_that_cost_most_to_read_fit_in_memory(server):
    for item in (b"1.5,", b'"ab",'):
        items = item * (limits.MAX_BODY_BYTES // len(item) - 10)
        for last in (b"1", b"NaN"):
            body = b'{"observations": [' + items + last + b"]}"
            assert status_of(server, "/api/v1/observations", body) in (400, 413)


@pytest.mark.parametrize(
    ("field", "make", "most"),
    [
        ("unit", lambda size: "é" * size, limits.MAX_ID_LENGTH),
        ("attributes", lambda size: dict.fromkeys(map(str, range(size))), limits.MAX_ATTRIBUTES),
        ("attributes", lambda size: {"a": "x" * (size - 8)}, limits.MAX_ATTRIBUTES_BYTES),
        (
            "attributes",
            lambda size: json.loads('{"a":' * size + "1" + "}" * size),
            limits.MAX_NESTING,
        ),
    ],
)
def test_a_field_is_taken_at_its_limit_and_named_past_it(server, field, make, most):
    request = {"experiment": "checkout", "unit": f"unit-{most}"}
    assert server.api("assign", request | {field: make(most)})["enrolled"]
    status, reply = server.request("POST", "/api/v1/assign", request | {field: make(most + 1)})
    assert status == 400
    assert field in reply["error"]


def test_a_batch_is_taken_at_its_limit_and_refused_past_it(server):
    items = [OBSERVATION | {"properties": {"text": "x" * 800}}] * limits.MAX_BATCH
    assert server.api("observations", {"observations": items})["accepted"] == len(items)
    body = {"observations": [*items, OBSERVATION]}
    status, reply = server.request("POST", "/api/v1/observations", body)
    assert status == 400
    assert str(limits.MAX_BATCH) in reply["error"].replace(",", "")


def test_a_public_key_past_its_rate_is_refused_and_other_keys_are_not(server):
    body, key = {"observations": [OBSERVATION] * 5000}, server.key("client")
    statuses = [server.request("POST", "/api/v1/observations", body, key)[0] for _ in range(2)]
    assert statuses == [200, 429]
    assert server.api("observations", body)["accepted"] == 5000


def test_odd_values_cause_no_500_and_poison_no_update(server):
    bodies = [(path, body) for path, shape in SHAPES.items() for body in spoilt(shape)]
    broken = [
        (path, body[:200])
        for number, (path, body) in enumerate(bodies)
        if status_of(server, path, body.replace('"new"', f'"{number}"').encode()) >= 500
    ]
    assert not broken
    server.command("recompute")
    arms = server.api("experiments/checkout/results", method="GET")["arms"]
    assert 0 < sum(arm["total"] for arm in arms) < limits.MAX_VALUE
    assert sum(arm["weight"] for arm in arms) == pytest.approx(1)
