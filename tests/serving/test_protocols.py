import json
import math

import pytest
from drf_spectacular.validation import validate_schema

from experiments.models import Assignment, LinkedId, Observation
from tests.factories import make_draft, make_running

FLAGS = "/ofrep/v1/evaluate/flags"
ANN = {"context": {"targetingKey": "ann", "country": "DE"}}


def test_a_flag_enrols_and_a_false_payload_is_its_value(api):
    make_running(arms=[{"key": "off", "payload": False}, {"key": "on", "payload": True}])
    flag = api.post(f"{FLAGS}/checkout", ANN).json()
    assert (flag["value"], flag["reason"]) == (flag["variant"] == "on", "SPLIT")
    assert Assignment.objects.get().attributes == {"country": "DE"}


def test_a_unit_that_may_not_enter_gets_the_control_with_a_reason_that_the_protocol_lists(api):
    make_running(traffic=0)
    flag = api.post(f"{FLAGS}/checkout", ANN).json()
    assert (flag["value"], flag["reason"]) == ("control", "UNKNOWN")
    assert flag["metadata"]["reason"] == "outside_traffic"


@pytest.mark.parametrize(
    ("key", "body", "status", "code"),
    [
        ("missing", ANN, 404, "FLAG_NOT_FOUND"),
        ("checkout", {"context": {}}, 400, "TARGETING_KEY_MISSING"),
        ("checkout", {"context": {"targetingKey": "a" * 300}}, 400, "INVALID_CONTEXT"),
        ("checkout", "{", 400, "PARSE_ERROR"),
    ],
)
def test_a_flag_error_has_a_standard_code_and_details(api, key, body, status, code):
    make_running()
    response = api.post(f"{FLAGS}/{key}", body)
    assert (response.status_code, response.json()["errorCode"]) == (status, code)
    assert response.json()["errorDetails"]


def test_bulk_evaluation_enrols_no_one_hides_drafts_and_has_an_etag(api):
    make_running(), make_draft("secret")
    first = api.post(FLAGS, ANN)
    assert [flag["key"] for flag in first.json()["flags"]] == ["checkout"]
    assert not Assignment.objects.exists()
    assert api.post(FLAGS, ANN, headers={"If-None-Match": first["ETag"]}).status_code == 304
    api.post("/api/v1/experiments/checkout/pause")
    assert api.post(FLAGS, ANN, headers={"If-None-Match": first["ETag"]}).status_code == 200


def test_a_segment_batch_records_tracks_and_links_ids(api):
    properties = {"revenue": "19.5", "plan": "pro", "cart": [1] * 9000, "note": "x" * 9000}
    batch = [
        {"type": "identify", "userId": 7, "anonymousId": "visitor"},
        {
            "type": "track",
            "userId": 7,
            "event": "Bought",
            "messageId": "m",
            "properties": properties,
        },
        {"type": "track", "event": "Bought"},
    ]
    receipt = api.post("/v1/batch", {"batch": batch}).json()
    assert (receipt["accepted"], receipt["rejected"][0]["index"]) == (1, 2)
    stored = Observation.objects.get()
    assert (stored.unit, stored.value, stored.properties["plan"]) == ("7", 19.5, "pro")
    assert LinkedId.objects.filter(unit="visitor", signed_in_as="7").exists()
    assert api.post("/v1/batch", {"batch": batch}).json()["duplicates"] == 1


@pytest.mark.parametrize(
    "odd", [{"value": "gold"}, {"value": math.nan}, {"title": "cut \ud83d"}, {"title": "a\0"}]
)
def test_an_odd_property_costs_a_track_call_neither_its_event_nor_its_revenue(api, odd):
    track = {"userId": "ann", "event": "Bought", "properties": odd | {"revenue": 25}}
    assert api.post("/v1/batch", json.dumps({"batch": [track]})).json()["accepted"] == 1
    assert Observation.objects.get().value == 25


def test_a_refused_link_in_a_segment_batch_holds_up_no_other(api):
    pairs = [("kiosk", "ann"), ("kiosk", "bob"), ("phone", "bob"), ("cy", "cy")]
    batch = [{"type": "identify", "anonymousId": one, "userId": unit} for one, unit in pairs]
    assert api.post("/v1/batch", {"batch": batch}).status_code == 200
    made = LinkedId.objects.exclude(signed_in_as=None).values_list("unit", "signed_in_as")
    assert set(made) == {("kiosk", "ann"), ("phone", "bob")}


def test_the_schema_is_valid_and_its_page_loads_nothing_from_elsewhere(db, client):
    schema = client.get("/api/schema").json()
    validate_schema(schema)
    body = schema["paths"]["/api/v1/assign"]["post"]["requestBody"]["content"]["application/json"]
    shape = schema["components"]["schemas"][body["schema"]["$ref"].rpartition("/")[2]]
    assert shape["required"] == ["experiment", "unit"]
    page = client.get("/api/docs").text
    assert "/static/drf_spectacular_sidecar/" in page
    assert "https://" not in page
