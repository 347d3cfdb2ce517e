import pytest

from experiments.design import lifecycle
from experiments.models import Assignment
from experiments.serving.assignments import AssignRequest, assign
from tests.admin.people import signed_in, url, words
from tests.events.sending import order, send
from tests.factories import ACTOR, make_running
from tests.metrics.rows import at, enrol, link, observe


@pytest.fixture
def look_up(db):
    client = signed_in()
    return lambda **query: words(client.get(url("unit_lookup"), query))


def test_it_gives_the_arm_the_reason_and_the_observations_across_linked_ids(look_up):
    enrol(make_running(), ["visitor-7"], 1)
    link("visitor-7", "user-7")
    observe(["user-7"], values=19.5)
    text = look_up(unit="user-7")
    assert "Checkout green The unit is enrolled" in text
    assert "Enrolled in green on 2 Mar 2026, 13:00 UTC as visitor-7" in text
    assert "purchase 19.5" in text


def test_it_tries_the_targeting_and_enrols_no_one(look_up):
    condition = {"attribute": "country", "operator": "equals", "value": "DE"}
    make_running(targeting={"match": "all", "conditions": [condition]})
    assert "do not match the targeting" in look_up(unit="7", experiment="checkout")
    assert "It would get this arm" in look_up(unit="7", attributes='{"country": "DE"}')
    assert not Assignment.objects.exists()


def test_bad_input_says_what_to_change(look_up):
    assert "No experiment has this key" in look_up(unit="7", experiment="nope")
    assert "Give names and values" in look_up(unit="7", attributes="[1]")
    assert "Null characters" in look_up(unit="\0")


def test_an_enrolled_unit_keeps_the_shipped_arm_without_attributes_and_the_lookup_agrees(look_up):
    condition = {"attribute": "country", "operator": "equals", "value": "DE"}
    experiment = make_running(targeting={"match": "all", "conditions": [condition]})
    enrol(experiment, ["visitor"], 0, attributes={"country": "DE"})
    link("visitor", "ann")
    lifecycle.ship(experiment.pk, "green", ACTOR, at(5))
    for unit, arm in [("visitor", "green"), ("ann", "green"), ("stranger", "control")]:
        assert assign([AssignRequest("checkout", unit)], 1)[0].arm == arm
        assert f"Checkout {arm} The" in look_up(unit=unit, experiment="checkout")
    assert Assignment.objects.count() == 1


def test_it_marks_a_bare_date_a_correction_and_an_observation_of_one_experiment(look_up, api):
    make_running()
    send(api, order(100), order(60, replace=True, timestamp="2026-03-02", experiment="checkout"))
    row = "The day from 2 Mar 2026, 00:00 UTC purchase in Checkout alone (corrected) 60"
    assert row in look_up(unit="ann")
