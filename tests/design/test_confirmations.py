"""A confirmation speaks of the experiment as it is now, and acts only on what it showed."""

import re
from datetime import timedelta
from importlib import import_module

import pytest
from django.apps import apps
from django.utils import timezone

from experiments.design import editing, lifecycle
from experiments.errors import Refused
from experiments.models import Experiment, Run
from tests.admin import scenes
from tests.admin.people import signed_in, url, words
from tests.factories import ACTOR, make_draft, make_key, make_running
from tests.metrics.rows import at, fill, update

MAY_SHIP = "This may ship an arm and end the experiment."


@pytest.fixture
def manager(db):
    return signed_in()


def opened(client, experiment, action):
    return client.get(url("experiment_action", experiment.pk, action))


def confirm(client, page, **data):
    data["revision"] = re.search(r'name="revision" value="(\d+)"', page.text)[1]
    return client.post(page.request["PATH_INFO"], data, follow=True)


def test_dismissing_says_when_it_may_ship(manager):
    experiment = scenes.skewed()
    for days, may_ship in [(2, False), (8, True)]:
        Experiment.objects.update(started_at=timezone.now() - timedelta(days))
        assert (MAY_SHIP in words(opened(manager, experiment, "dismiss"))) == may_ship
    editing.edit_experiment(experiment.pk, {"ask_first": True}, ACTOR, at(200))
    text = words(opened(manager, experiment, "dismiss"))
    assert MAY_SHIP not in text
    assert "Nothing ships without you" in text


def test_shipping_names_an_arm_that_does_harm(manager):
    experiment = scenes.harmed(ask_first=True)
    assert "Every treatment has been retired" in words(
        manager.get(url("experiment_action", experiment.pk, "ship"), follow=True)
    )
    experiment.arms.update(retired_at=None, retired_by=None)  # as under a hold, or once stopped
    assert "green does harm to the guardrail Refunds" in words(opened(manager, experiment, "ship"))


def test_a_page_from_before_a_rollback_is_refused_and_then_tells_of_it(manager):
    experiment = scenes.decided()
    page = opened(manager, experiment, "ship")
    lifecycle.ship(experiment.pk, "green", "ana", at(60))
    lifecycle.roll_back(experiment.pk, "ben", at(61))
    refusal = confirm(manager, page, arm="green")
    assert "Nothing was done" in words(refusal)
    assert "green was shipped, then rolled back by ben on 5 Mar 2026" in words(refusal)
    assert Experiment.objects.get().chosen_arm.key == "control"
    confirm(manager, refusal, arm="green")
    assert Experiment.objects.get().chosen_arm.key == "green"


def test_a_double_click_on_resume_ends_the_pause_and_leaves_enrolment_closed(manager):
    experiment = make_running()
    lifecycle.close_enrolment(experiment.pk, ACTOR, at(1))
    lifecycle.pause(experiment.pk, ACTOR, at(2))
    page = opened(manager, experiment, "resume")
    assert "Enrolment stays closed" in words(page)
    assert "Enrolment is still closed" in words(confirm(manager, page))
    assert "Nothing was done" in words(confirm(manager, page))
    assert Experiment.objects.get().status == "closed"


@pytest.mark.parametrize("steps", ["close", "close pause"])
def test_no_arm_is_added_while_enrolment_is_closed(api, steps):
    experiment = make_running()
    for step in steps.split():
        lifecycle.STEPS[step](experiment.pk, ACTOR, at(1))
    assert "would get no units" in api.post("/api/v1/experiments/checkout/arms", {"key": "b"}).text
    arms = [{"key": key} for key in ("control", "green", "blue")]
    with pytest.raises(Refused, match="would get no units"):
        editing.edit_experiment(experiment.pk, {"arms": arms}, ACTOR, at(2))
    assert experiment.arms.count() == 2


def test_adding_an_arm_says_that_it_withdraws_the_verdict(manager):
    assert "The verdict is withdrawn" in words(opened(manager, scenes.decided(), "add_arm"))


def test_an_archived_experiment_can_be_rolled_back_and_learned_from(manager):
    experiment = make_running()
    lifecycle.ship(experiment.pk, "green", ACTOR, at(1))
    lifecycle.archive(experiment.pk, ACTOR, at(2))
    confirm(manager, opened(manager, experiment, "roll_back"))
    manager.post(url("experiment_action", experiment.pk, "learnings"), {"learnings": "Too loud"})
    experiment.refresh_from_db()
    assert (experiment.chosen_arm.key, experiment.learnings) == ("control", "Too loud")
    assert experiment.archived_at


def update_now(client, experiment):
    path = url("experiment_action", experiment.pk, "update")
    return client.post(path, {"unconfirmed": ""}, follow=True)


@pytest.mark.parametrize(
    ("days", "values", "warning"),
    [
        (2, {}, None),
        (8, {"ask_first": True}, None),
        (8, {}, MAY_SHIP),
        (2, {"members": ["a", "b"]}, "The pool is split afresh."),
    ],
)
def test_update_now_asks_first_when_more_than_figures_may_change(manager, days, values, warning):
    experiment = make_running(now=timezone.now() - timedelta(days), **values)

    page = update_now(manager, experiment)

    if warning:
        assert warning in words(page)
        assert warning in words(manager.get(url("experiment_values", experiment.pk)))
        assert not Run.objects.exists()
        confirm(manager, page)
    assert Run.objects.filter(job="update").count() == 1


def test_a_rollback_is_remembered_without_the_log_and_under_a_new_name(manager):
    experiment = make_running()
    lifecycle.ship(experiment.pk, "green", ACTOR, at(1))
    lifecycle.roll_back(experiment.pk, "pia", at(2))
    experiment.activities.all().delete()
    experiment.arms.filter(key="green").update(name="Lime")

    assert "Lime was shipped, then rolled back by pia" in words(opened(manager, experiment, "ship"))


def test_rollbacks_from_before_the_column_are_read_from_the_log(db):
    experiment = make_running()
    lifecycle.ship(experiment.pk, "green", ACTOR, at(1))
    lifecycle.roll_back(experiment.pk, "pia", at(2))
    experiment.arms.update(rolled_back_at=None, rolled_back_by="")

    migration = import_module("experiments.migrations.0016_fill_rollbacks_from_the_log")
    migration.fill_rollbacks(apps, None)

    stored = experiment.arms.values_list("rolled_back_at", "rolled_back_by")
    assert list(stored) == [(None, ""), (at(2), "pia")]


def test_starting_a_pool_says_how_many_members_are_fixed(manager):
    experiment = make_draft(members=["a", "b", "c"])

    assert "Its pool has 3 members" in words(opened(manager, experiment, "start"))


@pytest.mark.parametrize("step", [lifecycle.pause, lifecycle.close_enrolment])
def test_the_api_gives_no_forecast_or_split_while_no_unit_enters(db, client, step):
    experiment = make_running()
    fill(experiment, [20, 30])
    assert update(experiment, 48).results.days_remaining
    step(experiment.pk, ACTOR, at(49))

    key = {"Authorization": f"Bearer {make_key()}"}
    results = client.get("/api/v1/experiments/checkout/results", headers=key).json()

    assert results["days_remaining"] is None
    assert results["weights_now"] == {"control": 1, "green": 0}
