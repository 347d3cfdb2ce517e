"""The admin and the API follow the same rules, and nothing is deleted unannounced."""

import pytest
from django.core.management import call_command

from experiments import tasks
from experiments.models import Activity, Experiment, Run, Tag
from experiments.models.reports import Schedule
from tests.admin import scenes
from tests.admin.people import url, words
from tests.factories import make_draft, make_running

ONE = "/api/v1/experiments/checkout"


@pytest.mark.parametrize(
    ("route", "body"), [("retire", {"arm": "blue"}), ("arms", {"key": "late"})]
)
def test_a_change_of_arms_by_the_api_brings_an_update(api, route, body):
    experiment = make_running(arms=("control", "green", "blue"))
    api.post(f"{ONE}/{route}", body)
    assert Run.objects.filter(job="update", subject=experiment.pk).count() == 1


@pytest.mark.parametrize("by_api", [True, False])
@pytest.mark.parametrize(("length", "is_kept"), [(2000, True), (2001, False)])
def test_a_note_has_one_limit(api, manager, by_api, length, is_kept):
    experiment, note = scenes.skewed("checkout"), "n" * length
    api.post(f"{ONE}/arms", {"key": "late"})
    for action, body in [
        ("dismiss", {"check": "sample_ratio", "note": note}),
        ("retire", {"arm": "late", "reason": note}),
    ]:
        if by_api:
            api.post(f"{ONE}/{action}", body)
        else:
            manager.post(url("experiment_action", experiment.pk, action), body)
    assert experiment.activities.filter(text__contains=note).count() == 2 * is_kept


def test_no_new_tag_holds_a_comma(api):
    make_draft()
    refused = api.patch(ONE, {"tags": ["a,b"]})
    assert "comma" in refused.json()["fields"]["tags"][0]
    assert not Tag.objects.exists()
    Tag.objects.create(name="old, stored")
    assert api.patch(ONE, {"tags": ["old, stored"]}).status_code == 200


@pytest.mark.parametrize("is_demo", [True, False])
def test_a_schedule_that_goes_with_its_experiment_is_announced(administrator, is_demo):
    experiment = make_draft()
    Experiment.objects.update(simulated=is_demo)
    Schedule.objects.create(name="My Monday report", experiment=experiment)
    Schedule.objects.create(name="Everything")
    page = url("remove_demo") if is_demo else url("experiment_action", experiment.pk, "delete")
    asked = words(administrator.get(page))
    assert ("My Monday report" in asked, "Everything" in asked) == (True, False)
    administrator.post(page)
    assert [one.name for one in Schedule.objects.all()] == ["Everything"]
    assert "My Monday report" in Activity.objects.get(kind="schedule_deleted").text


@pytest.mark.parametrize("actor", ["pam", "API key", "Command line"])
def test_an_update_is_logged_under_whoever_asked_for_it(api, manager, actor):
    experiment = make_running()
    if actor == "pam":
        manager.post(url("experiment_action", experiment.pk, "update"))
    elif actor == "API key":
        api.post(f"{ONE}/updates")
    else:
        call_command("recompute")
    for run in Run.objects.all():
        tasks.perform(run.pk)
    assert experiment.activities.get(kind="updated").actor.startswith(actor)
