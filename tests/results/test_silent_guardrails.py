"""A guardrail that has seen nothing clears only once a person says that its event is rare."""

import pytest

from experiments.design import editing
from experiments.results import health
from tests.factories import ACTOR, make_metric, make_running
from tests.metrics.rows import at, fill, observe, update

pytestmark = pytest.mark.django_db
WEEK = 7 * 24
GUARDRAIL = {"metric": "crash", "tolerance": 0.2}


def make_guarded(conversions=(40, 160), **values):
    """It has a verdict as soon as the windows close."""
    plan = {"method": "fixed", "required_units": 400, "practical_difference": 0.05}
    experiment = make_running(guardrails=[GUARDRAIL], **plan | values)
    return experiment, fill(experiment, conversions, units=400)


def confirm(experiment, hours):
    health.dismiss(experiment, "silent_guardrail", "It is rare.", ACTOR, at(hours))


def test_the_winner_waits_for_a_person_to_confirm():
    make_metric("crash", higher_is_better=False)
    experiment, _ = make_guarded()
    results = update(experiment, WEEK).results
    assert (experiment.status, results.verdict.kind) == ("running", "collecting")
    assert "“crash” has never arrived" in results.health[0].text
    assert results.guardrails[0].cleared == ()
    confirm(experiment, WEEK)
    assert update(experiment, WEEK + 1).results.guardrails[0].cleared == ("green",)
    assert experiment.chosen_arm.key == "green"


def test_it_holds_nothing_until_a_verdict_is_due_and_an_early_answer_stands():
    make_metric("crash", higher_is_better=False)
    experiment, _ = make_guarded()
    snapshot = update(experiment, 24.5)
    assert (snapshot.problems, snapshot.unhealthy) == (["A guardrail has no observations"], False)
    confirm(experiment, 24.5)
    assert update(experiment, WEEK).verdict == "winner"


def test_a_confirmation_does_not_cover_another_guardrail():
    make_metric("crash", higher_is_better=False)
    make_metric("typo", higher_is_better=False)
    experiment, _ = make_guarded()
    update(experiment, WEEK)
    confirm(experiment, WEEK)
    guardrails = [GUARDRAIL, GUARDRAIL | {"metric": "typo"}]
    editing.edit_experiment(experiment.pk, {"guardrails": guardrails}, ACTOR, at(WEEK))
    assert update(experiment, WEEK + 1).unhealthy


def test_a_test_of_a_few_hours_waits_too():
    make_metric(window_hours=2)
    make_metric("crash", higher_is_better=False, window_hours=2)
    assert update(make_guarded()[0], 4).unhealthy


def test_keeping_the_control_needs_no_confirmation():
    make_metric("crash", higher_is_better=False)
    assert update(make_guarded((160, 40))[0], WEEK).verdict == "keep_control"


def test_an_event_that_arrives_only_for_other_ids_is_silent():
    make_metric("crash", higher_is_better=False)
    experiment, (control, _) = make_guarded()
    observe(["device-7"], event="crash")
    assert "only for other ids" in update(experiment, WEEK).results.health[0].text
    observe(control[:1], event="crash")
    assert update(experiment, WEEK + 1).verdict == "winner"


@pytest.mark.parametrize(("sent", "missing"), [("error", "visit"), ("visit", "error")])
def test_either_part_of_a_ratio_may_be_the_silent_one(sent, missing):
    for key in ("error", "visit"):
        make_metric(key, kind="count")
    make_metric("crash", kind="ratio", event="", numerator="error", denominator="visit")
    experiment, (control, green) = make_guarded()
    observe(control + green, event=sent)
    assert f"“{missing}” has never arrived" in update(experiment, WEEK).results.health[0].text
    assert experiment.status == "running"
