"""Conditions as they are given to the API, and as 0.1.0 stored and exported them."""

import json
from importlib import import_module

import msgspec
import pytest
from django.apps import apps

from experiments.models import Experiment, Metric
from experiments.transfer import bundles
from tests.factories import ACTOR, LAUNCH, make_draft, make_metric, make_running

GERMAN = {"attribute": "country", "operator": "equals", "value": "DE"}
WITH_AN_EMPTY_GROUP = {"match": "any", "conditions": [GERMAN, {"conditions": []}]}
RELEASED = [
    {"property": "items", "operator": "at_least", "value": 3},
    {"property": "plan", "operator": "not_equals", "value": "free"},
]
RESPELT = [
    {"attribute": "items", "operator": "gte", "value": 3},
    {
        "match": "any",
        "conditions": [
            {"attribute": "plan", "operator": "not_equals", "value": "free"},
            {"attribute": "plan", "operator": "is_not_set"},
        ],
    },
]


def reason(api, **attributes):
    body = {"experiment": "checkout", "unit": "ann", "attributes": attributes, "enrol": False}
    return api.post("/api/v1/assign", body).json()["reason"]


@pytest.mark.parametrize("filters", [RELEASED, RESPELT, {"match": "all", "conditions": RESPELT}])
def test_filters_are_stored_in_one_spelling_and_may_be_sent_again(api, filters):
    metric = {"key": "big", "name": "Big", "kind": "count", "event": "buy", "filters": filters}
    assert api.post("/api/v1/metrics", metric).json()["filters"] == RESPELT
    make_running(metric="big")
    assert api.patch("/api/v1/metrics/big", metric).json()["version"] == 0


def test_targeting_takes_the_other_names_of_operators(db):
    draft = make_draft(targeting={"conditions": [RESPELT[0] | {"operator": "at_least"}]})
    assert draft.targeting == {"conditions": [RESPELT[0]]}


@pytest.mark.parametrize(
    ("group", "words"),
    [
        (WITH_AN_EMPTY_GROUP, "has no conditions"),
        ({"match": "any", "conditions": []}, "has no conditions"),
        ({"conditions": [GERMAN | {"operator": "gte", "value": "2.10.0"}]}, "version_gte"),
        ({"conditions": [GERMAN | {"operator": ["in"]}]}, "Unknown operator"),
        ({"conditions": {"a": 1}}, "list of"),
    ],
)
def test_targeting_and_filters_refuse_the_same_faults(api, group, words):
    make_draft()
    for route, field in (("experiments/checkout", "targeting"), ("metrics/purchase", "filters")):
        refused = api.patch(f"/api/v1/{route}", {field: group})
        assert refused.status_code == 400
        assert words in refused.json()["fields"][field][0]


def test_stored_definitions_keep_their_meaning_through_the_migration(api):
    make_running()
    Metric.objects.update(filters=RELEASED)
    Experiment.objects.update(targeting=WITH_AN_EMPTY_GROUP)
    import_module("experiments.migrations.0006_one_language_of_conditions").respell(apps, None)
    assert Metric.objects.get().filters == RESPELT
    assert GERMAN in Experiment.objects.get().targeting["conditions"]
    assert reason(api, country="FR") == "preview"


def test_a_bundle_of_the_release_finds_its_metric_and_keeps_its_targeting(api):
    make_metric(filters=RESPELT)
    written = json.loads(bundles.write_manifest(make_running("original")))
    written["metrics"][0]["filters"] = RELEASED
    written["definition"] |= {"key": "checkout", "targeting": WITH_AN_EMPTY_GROUP}
    manifest = msgspec.convert(written, bundles.Manifest)
    bundles.finish_bundle(bundles.begin_bundle(manifest, ACTOR, LAUNCH).pk, manifest)
    assert reason(api, country="FR") == "preview"


@pytest.mark.parametrize(("name", "version"), [("country", 1), ("address.country", 2)])
def test_only_targeting_with_a_path_needs_a_newer_sdk(api, name, version):
    make_running(targeting={"conditions": [{"conditions": [GERMAN | {"attribute": name}]}]})
    assert api.get("/api/v1/config").json()["experiments"][0]["hash_version"] == version
    assert reason(api, country="DE", address={"country": "DE"}) == "preview"
