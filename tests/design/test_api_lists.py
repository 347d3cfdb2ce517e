"""Filtering lists, and deleting what nothing uses."""

import pytest

from experiments.models import Activity, Metric
from tests.factories import make_draft, make_metric, make_running


def keys(api, query):
    return [row["key"] for row in api.get(f"/api/v1/{query}").json()["results"]]


def test_experiments_are_filtered_by_every_parameter_and_any_of_its_values(api):
    make_running("one", tags=["x", "y"])
    make_running("two", tags=["y"], method="fixed")
    make_metric("spend", kind="sum")
    make_draft("three", tags=["x"], metric="spend")
    api.post("/api/v1/experiments/three/archive")
    wanted = {
        "tag=x&status=running": ["one"],
        "tag=x&tag=y": ["one", "two", "three"],
        "status=draft&status=paused": ["three"],
        "archived=false": ["one", "two"],
        "archived=true&metric=spend": ["three"],
        "method=fixed": ["two"],
        "owner=nobody": [],
        "group=%00": [],
    }
    assert {query: keys(api, f"experiments?{query}") for query in wanted} == wanted
    assert keys(api, "metrics?kind=sum") == ["spend"]


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("experiments?tags=x", "no parameter “tags”. It takes after, status, tag"),
        ("experiments?status=live", "status is one of draft, running"),
        ("experiments?archived=maybe", "archived is one of true, false"),
        ("groups?page=2", "no parameter “page”. It takes after."),
        ("deliveries?status=failed", "It takes after, state."),
    ],
)
def test_a_parameter_that_would_be_ignored_is_refused(api, query, cause):
    reply = api.get(f"/api/v1/{query}")
    assert (reply.status_code, cause in reply.json()["error"]) == (400, True)


def test_a_metric_is_deleted_unless_something_measures_it(api):
    make_draft()
    make_metric("spare")
    refused = api.delete("/api/v1/metrics/purchase")
    assert (refused.status_code, "measures it" in refused.json()["error"]) == (409, True)
    assert [api.delete("/api/v1/metrics/spare").status_code for _ in range(2)] == [204, 404]
    assert [metric.key for metric in Metric.objects.all()] == ["purchase"]


def test_a_groups_whole_life_is_on_record(api):
    api.post("/api/v1/groups", {"key": "cart", "name": "Cart"})
    assert api.patch("/api/v1/groups/cart", {"name": "Basket"}).json()["name"] == "Basket"
    draft = make_draft(group="cart")
    assert api.delete("/api/v1/groups/cart").status_code == 409
    draft.delete()
    assert api.delete("/api/v1/groups/cart").status_code == 204
    history = Activity.objects.filter(kind__startswith="item").order_by("pk")
    assert [one.text.split()[0] for one in history] == ["Created", "Changed", "Deleted"]
