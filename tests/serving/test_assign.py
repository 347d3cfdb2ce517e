from collections import Counter
from datetime import timedelta

import pytest
from django.utils import timezone

from experiments.design import editing, lifecycle
from experiments.limits import MAX_BATCH
from experiments.models import Assignment, ExclusionGroup
from tests.factories import ACTOR, LAUNCH, make_draft, make_running

ARMS = [{"key": "control", "payload": {"colour": "grey"}}, {"key": "green", "payload": [1]}]
GERMANS = {
    "match": "all",
    "conditions": [{"attribute": "country", "operator": "equals", "value": "DE"}],
}


@pytest.fixture
def ask(api_as):
    client = api_as("client")

    def ask(unit, experiment="checkout", **more):
        response = client.post("/api/v1/assign", {"experiment": experiment, "unit": unit, **more})
        assert response.status_code == 200, response.content
        return response.json()

    return ask


@pytest.fixture
def ask_many(api):
    def ask_many(units, experiment="checkout"):
        requests = [{"experiment": experiment, "unit": unit} for unit in units]
        return api.post("/api/v1/assign/batch", {"requests": requests}).json()["assignments"]

    return ask_many


def move_weights(experiment, weights):
    with lifecycle.locked(experiment.pk) as locked:
        lifecycle.open_period(locked, weights, LAUNCH + timedelta(days=1))


def test_a_new_unit_is_stored_and_gets_its_arms_payload(ask):
    make_running(arms=ARMS)
    reply = ask("ann", attributes={"country": "DE", "age": 30, "pro": True})
    stored = Assignment.objects.get()
    assert reply == {
        "experiment": "checkout",
        "arm": ARMS[stored.arm]["key"],
        "payload": ARMS[stored.arm]["payload"],
        "enrolled": True,
        "reason": "assigned",
        "period": 1,
    }
    assert stored.attributes == {"country": "DE", "age": 30, "pro": True}
    assert abs(stored.exposed_at - timezone.now()) < timedelta(minutes=5)


@pytest.mark.parametrize("unit", ["007", "1e5", "[null]", '{"a": 1}', "Zoë", "🙂", "'; --", "%s ?"])
def test_a_unit_stays_the_text_that_it_was(ask, unit):
    make_running()
    assert ask(unit) == ask(unit)
    assert Assignment.objects.get().unit == unit


def test_an_integer_is_the_same_unit_as_its_spelling(ask):
    make_running()
    assert ask(42) == ask("42")
    assert Assignment.objects.get().unit == "42"


def test_a_ramp_and_new_weights_move_no_enrolled_unit(ask_many):
    experiment, units, enrolled = make_running(traffic=0.2), range(2000), {}
    for traffic, weights in [(0.2, (0.5, 0.5)), (0.5, (0.1, 0.9)), (1.0, (0.99, 0.01))]:
        editing.edit_experiment(experiment.pk, {"traffic": traffic}, ACTOR, LAUNCH)
        move_weights(experiment, weights)
        now = {u: r["arm"] for u, r in zip(units, ask_many(units), strict=True) if r["enrolled"]}
        assert now.items() >= enrolled.items()
        assert abs(len(now) - traffic * len(units)) <= 5 * 23  # five binomial deviations
        enrolled = now
    assert Assignment.objects.count() == 2000


def test_a_tenth_of_traffic_over_three_arms_gives_each_a_thirtieth(ask_many):
    make_running(arms="abc", traffic=0.1)
    counts = Counter()
    for start in range(0, 300_000, MAX_BATCH):
        counts.update(r["arm"] for r in ask_many(range(start, start + MAX_BATCH)) if r["enrolled"])
    assert all(abs(counts[arm] - 10_000) < 5 * 99 for arm in "abc")  # five binomial deviations
    assert Assignment.objects.count() == counts.total()


def test_an_enrolled_unit_keeps_its_arm_when_it_is_no_longer_targeted(ask):
    make_running(targeting=GERMANS)
    assert ask("ann", attributes={"country": "FR"})["reason"] == "not_targeted"
    first = ask("ann", attributes={"country": "DE"})
    assert first["enrolled"]
    assert ask("ann", attributes={"country": "FR"}) == first


def test_each_change_of_state_holds_for_the_next_request(api, ask):
    make_draft()
    assert ask("ann", "other")["reason"] == "unknown_experiment"
    assert ask("ann", "other")["arm"] is None
    for step, unit, reason, stored in [
        (None, "ann", "draft", 0),
        ("start", "ann", "assigned", 1),
        ("pause", "bob", "paused", 1),
        ("resume", "bob", "assigned", 2),
        ("close", "cat", "closed", 2),
        (None, "bob", "assigned", 2),
        ("stop", "cat", "concluded", 2),
    ]:
        if step:
            assert api.post(f"/api/v1/experiments/checkout/{step}").status_code == 200
        reply = ask(unit)
        assert (reply["reason"], reply["enrolled"]) == (reason, reason == "assigned")
        assert Assignment.objects.count() == stored


def test_a_shipped_arm_goes_to_everyone_who_is_targeted(ask):
    experiment = make_running(traffic=0.01, targeting=GERMANS)
    lifecycle.ship(experiment.pk, "green", ACTOR, LAUNCH)
    assert {ask(n, attributes={"country": "DE"})["arm"] for n in range(20)} == {"green"}
    assert ask("ann")["arm"] == "control"


def test_a_retired_arms_units_get_the_control(ask_many):
    experiment = make_running(arms="abc")
    before = ask_many(range(60))
    lifecycle.retire(experiment.pk, "c", "", ACTOR, LAUNCH)
    for was, now in zip(before, ask_many(range(60)), strict=True):
        assert (now["arm"], now["reason"]) == (
            ("a", "arm_retired") if was["arm"] == "c" else (was["arm"], "assigned")
        )
    assert {reply["arm"] for reply in ask_many(range(60, 200))} == {"a", "b"}


def test_a_tester_is_forced_even_in_a_draft_and_never_stored(ask):
    experiment = make_draft(testers=[{"unit": "qa", "arm": "green"}])
    assert ask("qa")["arm"] == "green"
    lifecycle.start(experiment.pk, ACTOR, LAUNCH)
    assert (ask("qa")["arm"], ask("qa")["reason"]) == ("green", "tester")
    assert not Assignment.objects.exists()


def test_a_preview_enrols_no_one_and_is_honoured_after_the_weights_move(ask):
    experiment = make_running()
    previews = [ask(n, enrol=False) for n in range(30)]
    assert {preview["reason"] for preview in previews} == {"preview"}
    assert not Assignment.objects.exists()
    move_weights(experiment, (1, 0))
    shown = [ask(n, period=preview["period"]) for n, preview in enumerate(previews)]
    assert [reply["arm"] for reply in shown] == [preview["arm"] for preview in previews]
    assert set(Assignment.objects.values_list("period", flat=True)) == {1}


def test_a_preview_that_cannot_be_honoured_enrols_no_one(ask):
    experiment = make_running()
    ask("early")
    for _ in range(49):
        move_weights(experiment, (0, 1))
    assert {ask("ann", period=period)["reason"] for period in (1, 51, -1)} == {"stale_preview"}
    assert ask("early", period=1)["reason"] == "assigned"
    assert Assignment.objects.count() == 1
    assert ask("ann", period=1, enrol=False)["period"] == 50
    assert ask("ann", period=2)["enrolled"]


def test_no_unit_enters_two_experiments_of_a_group(api, ask_many):
    ExclusionGroup.objects.create(key="page", name="Page")
    make_running("one", group="page"), make_running("two", group="page")
    pairs = zip(ask_many(range(300), "one"), ask_many(range(300), "two"), strict=True)
    assert all(one["enrolled"] != two["enrolled"] for one, two in pairs)
    make_draft("three", group="page")
    refusal = api.post("/api/v1/experiments/three/start")
    assert refusal.status_code == 409
    assert "room for 0%" in refusal.json()["error"]


def test_a_batch_answers_in_order_and_stores_a_repeat_once(api):
    make_running()
    asked = [("checkout", "b"), ("gone", "a"), ("checkout", "a"), ("checkout", "b")]
    requests = [{"experiment": key, "unit": unit} for key, unit in asked]
    replies = api.post("/api/v1/assign/batch", {"requests": requests}).json()["assignments"]
    assert [reply["enrolled"] for reply in replies] == [True, False, True, True]
    assert replies[0] == replies[3]
    assert Assignment.objects.count() == 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"unit": ""}, "unit"),
        ({"unit": True}, "unit"),
        ({"unit": 1.5}, "unit"),
        ({"unit": "a" * 256}, "unit"),
        ({"unit": "a\0"}, "NUL"),
        ({"unit": "\ud800"}, "surrogate"),
        ({"attributes": {"a": float("nan")}}, "not finite"),
        ({"attributes": {"a": "b" * 9000}}, "8 KB"),
        ({"attributes": []}, "attributes"),
    ],
)
def test_a_bad_request_names_its_cause(api, change, cause):
    make_running()
    response = api.post("/api/v1/assign", {"experiment": "checkout", "unit": "ann"} | change)
    assert response.status_code == 400
    assert cause in response.json()["error"]
    assert not Assignment.objects.exists()
