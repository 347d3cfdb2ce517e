"""What other projects' clients send and expect, where they cannot be installed beside the tests."""

import base64
import gzip
import json

import pytest
from django.utils import timezone

from experiments.models import Assignment, Observation
from tests.factories import make_key, make_running

pytestmark = pytest.mark.django_db


def segment_request(library, key):
    """The path, headers and body of one track call, as the library's source writes them."""
    now = timezone.now().isoformat(timespec="milliseconds")
    basic = {"Authorization": f"Basic {base64.b64encode(f'{key}:'.encode()).decode()}"}
    track = {"type": "track", "event": "Bought", "userId": "ann", "messageId": "m-1"}
    track["properties"] = {"revenue": 25, "products": [{"category": "shoes"}]}
    if library == "ruby":
        track |= dict.fromkeys(["anonymousId", "integrations", "options"]) | {"timestamp": now}
        return "/v1/import", basic, {"sentAt": now, "batch": [track]}
    if library == "python 2.3":
        track |= {"anonymousId": None, "integrations": {}, "timestamp": now}
        return "/v1/batch", {}, {"batch": [track], "sentAt": now, "writeKey": key}
    now = now.replace("+00:00", "Z")
    body = {"batch": [track | {"timestamp": now}], "sentAt": now, "context": {}, "sequence": 1}
    if library == "java, key in a header":
        return "/v1/import/", basic, body
    return "/v1/import/", {}, body | {"writeKey": key}


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("library", ["ruby", "python 2.3", "java, key in a header", "java"])
def test_a_segment_librarys_request_is_stored_or_refused_in_its_words(client, library, zipped):
    def send(key):
        path, headers, body = segment_request(library, key)
        content = json.dumps(body).encode()
        if zipped:
            content, headers = gzip.compress(content), headers | {"Content-Encoding": "gzip"}
        return client.post(path, content, "application/json", headers=headers)

    refused = send("mistyped")
    assert (refused.status_code, refused.json()["code"]) == (401, "unauthorized")
    assert "unknown or was revoked" in refused.json()["message"] == refused.json()["error"]
    assert not Observation.objects.exists()

    assert send(make_key("client")).status_code == 200
    stored = Observation.objects.get()
    assert (stored.unit, stored.value) == ("ann", 25)
    assert stored.properties["products"] == [{"category": "shoes"}]


def test_a_key_in_the_body_is_held_to_its_origins_and_to_this_route(client):
    body = {"batch": [], "observations": [], "writeKey": make_key("client", ["https://a.example"])}

    def status(path, origin):
        return client.post(path, body, "application/json", headers={"Origin": origin}).status_code

    assert status("/v1/batch", "https://a.example") == 200
    assert status("/v1/batch", "https://b.example") == 403
    assert status("/api/v1/observations", "https://a.example") == 401


@pytest.mark.parametrize(
    ("payloads", "values"),
    [
        ([9.99, 10], "[9.99, 10.0]"),
        ([9, 10], "[9, 10]"),
        ([None, True], "[false, true]"),
        ([None, False], "[true, false]"),
        ([None, "Buy"], '["a", "Buy"]'),
        (["free", 10], '["free", "10"]'),
        ([True, 1], '["true", "1"]'),
        ([None, 9.99], '["your default", 9.99]'),
        ([None, [1]], '["your default", [1]]'),
    ],
)
def test_all_arms_of_a_flag_have_one_type(api, payloads, values):
    arms = [{"key": key, "payload": payload} for key, payload in zip("ab", payloads, strict=True)]
    make_running(arms=arms, testers=[{"unit": key, "arm": key} for key in "ab"])
    route, contexts = "/ofrep/v1/evaluate/flags", [{"context": {"targetingKey": k}} for k in "ab"]
    flags = [api.post(f"{route}/checkout", context).json() for context in contexts]
    assert json.dumps([flag.get("value", "your default") for flag in flags]) == values
    assert [api.post(route, context).json()["flags"][0] for context in contexts] == flags
    assert not Assignment.objects.exists()
