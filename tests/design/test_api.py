import pytest

from experiments.models import Experiment
from experiments.stats import METHODS
from tests.factories import make_draft, make_metric, make_running

ONE = "/api/v1/experiments/checkout"
NEW = {
    "key": "checkout",
    "name": "Checkout",
    "metric": "purchase",
    "practical_difference": 0.01,
    "arms": [{"key": "control"}, {"key": "green", "payload": {"colour": "green"}}],
}


@pytest.mark.parametrize("method", METHODS)
def test_each_method_is_created_as_a_draft_and_started(api, method):
    metric = {"key": "purchase", "name": "Purchase", "event": "purchase", "kind": "conversion"}
    assert api.post("/api/v1/metrics", metric).json()["window_hours"] == 24
    created = api.post("/api/v1/experiments", NEW | {"method": method})
    assert (created.status_code, created.json()["status"]) == (201, "draft")
    assert api.post(f"{ONE}/start").json()["weights"] == {"control": 0.5, "green": 0.5}
    results = api.get(f"{ONE}/results").json()
    assert (results["verdict"]["kind"], results["verdict"]["arm"]) == ("collecting", None)
    assert [(arm["key"], arm["units"], arm["mean"]) for arm in results["arms"]] == [
        ("control", 0, None),
        ("green", 0, None),
    ]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"arms": [{"key": "only"}]}, "arms"),
        ({"arms": [{"key": str(n)} for n in range(101)]}, "arms"),
        ({"arms": [{"key": "a"}, {"key": "a"}]}, "twice"),
        ({"metric": "missing"}, "no metric"),
        ({"practical_difference": 0}, "practical_difference"),
        ({"practical_difference": float("inf")}, "practical_difference"),
        ({"practical_difference": 5e-324}, "practical_difference"),
        ({"method": "guess"}, "method"),
        ({"parameters": {"speed": 1}}, "speed"),
        ({"max_days": 3}, "max_days"),
        ({"name": "a\0"}, "NUL"),
        ({"key": "has space"}, "key"),
        ({"trafic": 0.5}, "trafic"),
        ({"targeting": {"match": "most"}}, "targeting"),
        ({"testers": [{"unit": "qa", "arm": "blue"}]}, "blue"),
    ],
)
def test_a_wrong_definition_names_its_cause_and_stores_nothing(api, change, cause):
    make_metric()
    response = api.post("/api/v1/experiments", NEW | change)
    assert response.status_code == 400
    assert cause in response.json()["error"]
    assert not Experiment.objects.exists()


def test_a_key_is_used_once(api):
    make_draft()
    assert "already exists" in api.post("/api/v1/experiments", NEW).json()["fields"]["key"][0]


def test_a_drafts_arms_can_swap_places(api):
    make_draft()
    arms = api.patch(ONE, {"arms": [{"key": "green"}, {"key": "control"}]}).json()["arms"]
    assert [arm["key"] for arm in arms] == ["green", "control"]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"practical_difference": 0.5}, "error rates"),
        ({"max_days": 10}, "only move later"),
        ({"arms": [{"key": "green"}, {"key": "control"}]}, "keys and order"),
        ({"arms": [{"key": "control"}, {"key": "green", "payload": 1}]}, "two payloads"),
        ({"guardrails": []}, "not loosened"),
    ],
)
def test_an_edit_that_would_spoil_a_running_test_is_refused(api, change, reason):
    make_metric("refund")
    make_running(guardrails=[{"metric": "refund", "tolerance": 0.01}])
    before = api.get(ONE).json()
    response = api.patch(ONE, change | {"name": "Renamed"})
    assert response.status_code == 409
    assert reason in response.json()["error"]
    assert api.get(ONE).json() == before


def test_a_measured_metric_can_be_renamed_but_not_redefined(api):
    make_running()
    assert api.patch("/api/v1/metrics/purchase", {"name": "Orders"}).json()["name"] == "Orders"
    assert api.patch("/api/v1/metrics/purchase", {"window_hours": 2}).status_code == 409


def test_an_edit_from_an_old_version_is_refused(api):
    make_draft()
    assert api.patch(ONE, {"name": "First", "version": 0}).json()["version"] == 1
    assert api.patch(ONE, {"name": "Second", "version": 0}).status_code == 409


def test_live_changes_open_periods_and_enter_the_history(api):
    make_running()
    assert api.post(f"{ONE}/arms", {"key": "blue"}).json()["weights"]["blue"] >= 0.33
    assert api.patch(ONE, {"control_share": 0.6}).json()["weights"]["control"] >= 0.6
    assert api.post(f"{ONE}/retire", {"arm": "green"}).json()["weights"]["green"] == 0
    assert api.post(f"{ONE}/retire", {"arm": "blue"}).status_code == 409
    assert api.post(f"{ONE}/stop", {"arm": "green"}).status_code == 409
    assert api.post(f"{ONE}/stop", {"arm": "blue"}).json()["chosen_arm"] == "blue"
    assert api.post(f"{ONE}/rollback").json()["chosen_arm"] == "control"
    history = api.get(f"{ONE}/history").json()["results"]
    assert [change["kind"] for change in history[2:]] == [
        *("arm_added", "edited", "arm_retired", "concluded", "concluded")
    ]
    assert history[-1]["actor"] == "API key admin key"


def test_only_a_draft_can_be_deleted(api):
    make_running(), make_draft("idea")
    assert api.delete(ONE).status_code == 409
    assert api.delete("/api/v1/experiments/idea").status_code == 204
    assert api.get("/api/v1/experiments/idea").status_code == 404


def test_a_list_comes_in_pages_for_a_fixed_number_of_queries(
    api, monkeypatch, django_assert_max_num_queries
):
    monkeypatch.setattr("experiments.api.listing.PAGE_SIZE", 5)
    keys = [make_draft(f"test-{number}").key for number in range(7)]
    with django_assert_max_num_queries(9):
        first = api.get("/api/v1/experiments").json()
    second = api.get(f"/api/v1/experiments?after={first['next']}").json()
    assert [row["key"] for row in first["results"] + second["results"]] == keys
    assert second["next"] is None
