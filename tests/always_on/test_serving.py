import json
from collections import Counter

import pytest

from experiments.design import lifecycle
from experiments.models import Assignment, Conflict
from experiments.models.fields import to_microseconds
from experiments.serving.local_assignments import record_exposures
from experiments.serving.sdk_config import current_config
from manyarm_rules.evaluator import Evaluator
from manyarm_rules.tickets import Ticket
from tests.always_on.carousel import Carousel, hour
from tests.factories import ACTOR, make_metric
from tests.sdk.relay import CASES

pytestmark = pytest.mark.django_db
UNITS = range(300)


def spec():
    return json.loads(current_config()[0])["experiments"][0]


@pytest.mark.parametrize("case", CASES["redraws"], ids=lambda case: case["name"])
def test_the_evaluator_matches_the_shared_cases(case):
    evaluator = Evaluator(CASES["experiment"] | case["changes"])
    ticket = case["ticket"] and Ticket.read(case["ticket"])
    if held := ticket and evaluator.held_arm(ticket, case["now_us"]):
        arm, reason = evaluator.returning(held)
    else:
        arm, reason = evaluator.newcomer(
            case["unit"], None, True, None, ticket.round + 1 if ticket else 0
        )
    assert (arm.key, reason) == (case["arm"], case["reason"])


def test_a_unit_keeps_its_arm_for_its_window_and_is_then_drawn_afresh():
    carousel = Carousel(window_hours=2)
    first = carousel.arms(UNITS, 0)
    assert carousel.arms(UNITS, 1.99) == first
    second = carousel.arms(UNITS, 2)
    assert 70 < sum(map(str.__eq__, first, second)) < 130  # a third, within 3.7 errors
    assert carousel.arms(UNITS, 3.99) == second
    assert Counter(Assignment.objects.values_list("round", flat=True)) == {0: 300, 1: 300}


def test_a_guardrail_with_a_longer_window_lengthens_the_hold():
    make_metric("complaint", window_hours=5)
    carousel = Carousel(guardrails=[{"metric": "complaint", "tolerance": 0.1}])
    assert carousel.arms(UNITS, 0) == carousel.arms(UNITS, 4.9)


def test_the_units_of_a_retired_arm_are_drawn_afresh_and_the_others_stay():
    carousel = Carousel()
    first = carousel.arms(UNITS)
    carousel.set_arms("b", "c")
    replies = carousel.ask(UNITS, 0.1)
    assert {reply.reason for reply in replies} == {"assigned"}
    moves = {(old, reply.arm) for old, reply in zip(first, replies, strict=True)}
    assert moves == {("a", "b"), ("a", "c"), ("b", "b"), ("c", "c")}


def test_the_arm_that_has_been_live_longest_is_the_control():
    only_here = {
        "match": "all",
        "conditions": [{"attribute": "x", "operator": "equals", "value": "y"}],
    }
    carousel = Carousel(targeting=only_here)
    carousel.hours = 1
    carousel.set_arms("d", "c")
    carousel.hours = 2
    carousel.set_arms("a", "d", "c")  # `a` is back, and now the newest
    assert [(one.arm, one.reason) for one in carousel.ask([1])] == [("c", "not_targeted")]
    lifecycle.pause(carousel.pk, ACTOR, hour(3))
    assert [(one.arm, one.reason) for one in carousel.ask([1])] == [("c", "paused")]
    assert lifecycle.ship(carousel.pk, None, ACTOR, hour(4)).chosen_arm.key == "c"
    assert carousel.arms([1]) == ["c"]


def test_linked_ids_share_each_draw(api):
    carousel = Carousel()
    first = carousel.arms(f"anon-{n}" for n in range(40))
    for n in range(40):
        assert (
            api.post("/api/v1/links", {"anonymous": f"anon-{n}", "unit": f"user-{n}"}).status_code
            < 300
        )
    assert carousel.arms((f"user-{n}" for n in range(40)), 0.1) == first
    second = carousel.arms((f"user-{n}" for n in range(40)), 1)
    assert second != first
    assert carousel.arms((f"anon-{n}" for n in range(40)), 1.1) == second
    assert Assignment.objects.count() == 80
    carousel.hours = 1.2
    assert carousel.play({}, units=0).units == 80


def test_two_ids_drawn_apart_count_once_when_they_turn_out_to_be_one_person(api):
    carousel = Carousel()
    carousel.ask(["user"], 0)
    carousel.ask(["anon"], 1)
    carousel.ask(["user"], 1.1)
    api.post("/api/v1/links", {"anonymous": "anon", "unit": "user"})
    carousel.hours = 2
    assert carousel.play({}, units=0).units == 2


def test_a_preview_shows_the_arm_of_the_next_draw():
    carousel = Carousel()
    carousel.ask(UNITS, 0)
    previews = carousel.ask(UNITS, 1, enrol=False)
    assert {one.reason for one in previews} == {"preview"}
    carousel.set_arms("a", "b", "d")
    shown = carousel.ask(UNITS, 1.01, period=previews[0].period)
    for preview, reply in zip(previews, shown, strict=True):
        expected = ("a", "arm_retired") if preview.arm == "c" else (preview.arm, "assigned")
        assert (reply.arm, reply.reason) == expected


def test_the_spec_and_the_periods_do_not_grow_with_retired_arms():
    carousel = Carousel(start=False)
    assert spec()["hash_version"] == 4  # so that an SDK of 0.1 never remembers an arm
    lifecycle.start(carousel.pk, ACTOR, hour(0))
    for batch in range(3):
        carousel.set_arms(*(f"{batch}-{n}" for n in range(90)))
    carousel.set_arms("x", "y")
    assert ([arm["key"] for arm in spec()["arms"]], spec()["weights"]) == (["x", "y"], [0.5, 0.5])
    assert set(carousel.arms(UNITS)) == {"x", "y"}
    assert carousel.arms(UNITS) == carousel.arms(UNITS, 0.1)
    periods = carousel.experiment.periods
    assert len(periods.last().weights) == 275
    assert len(str(periods.extra(select={"raw": "weights"}).values_list("raw").last())) < 100


def test_an_sdk_draws_as_the_server_does_and_its_reports_count_once():
    carousel = Carousel()
    carousel.ask(["ann"], 0)
    arm, _ = Evaluator(spec()).newcomer("ann", None, True, None, 1)
    assert carousel.ask(["ann"], 1, enrol=False)[0].arm == arm.key
    at = to_microseconds(hour(1))
    report = {
        "experiment": "carousel",
        "unit": "ann",
        "arm": arm.key,
        "period": 1,
        "exposed_us": at,
    }
    for _ in range(2):
        assert record_exposures([report | {"round": 1}], at + 5).accepted == 1
    assert Ticket.read(carousel.ask(["ann"], 1.1)[0].ticket) == (1, 1, at + 900_000_000, arm.key)
    # A store that has lost the unit begins again from round 0.
    later = to_microseconds(hour(2))
    for _ in range(2):
        assert record_exposures([report | {"exposed_us": later}], later).accepted == 1
    assert list(Assignment.objects.order_by("round").values_list("round", flat=True)) == [0, 1, 2]
    assert not Conflict.objects.exists()
