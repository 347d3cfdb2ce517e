import html
import re

import pytest

from experiments.access import roles
from experiments.admin.design.actions import ACTIONS
from experiments.design import editing, lifecycle
from experiments.models import Activity, Experiment
from tests.admin import scenes
from tests.admin.people import signed_in, url, words
from tests.factories import make_draft, make_running
from tests.metrics.rows import at


@pytest.fixture
def manager(db):
    return signed_in()


def act(client, experiment, action, **data):
    response = client.post(url("experiment_action", experiment.pk, action), data, follow=True)
    experiment.refresh_from_db()
    return words(response)


def test_a_manager_takes_an_experiment_through_its_whole_life(manager):
    experiment = make_draft()
    steps = {"start": "running", "pause": "paused", "resume": "running", "close": "closed"}
    for action, status in steps.items():
        before = experiment.status
        confirmation = manager.get(url("experiment_action", experiment.pk, action))
        assert ACTIONS[action].effect in words(confirmation)
        assert Experiment.objects.get().status == before
        act(manager, experiment, action)
        assert experiment.status == status
    assert "Everyone now gets green" in act(manager, experiment, "ship", arm="green")
    assert "Everyone now gets control" in act(manager, experiment, "roll_back")
    assert "Colour matters" in act(manager, experiment, "learnings", learnings="Colour matters")
    act(manager, experiment, "archive")
    assert experiment.archived_at
    act(manager, experiment, "restore")
    assert experiment.archived_at is None
    assert experiment.activities.filter(actor="manager").count() == 9


def test_shipping_early_warns_and_never_picks_an_arm_by_itself(manager):
    experiment = make_running()
    text = act(manager, experiment, "ship")
    assert "There is no verdict yet" in text
    assert "required" in text
    assert experiment.status == "running"


def test_an_arm_is_added_and_retired_and_a_refusal_gives_its_reason(manager):
    experiment = make_running()
    assert "last treatment" in act(manager, experiment, "retire", arm="green")
    assert "with a mistake" in act(manager, experiment, "add_arm", name="Blue", payload='{"a"')
    assert "Another arm has this name" in act(manager, experiment, "add_arm", name="Green")
    assert "“green” is listed twice" in act(manager, experiment, "add_arm", name="B", key="green")
    assert experiment.arms.count() == 2
    act(manager, experiment, "add_arm", name="Deep Blue", payload='{"hue": 220}')
    assert experiment.arms.get(key="deep-blue").payload == {"hue": 220}
    act(manager, experiment, "retire", arm="green", reason="Off brand.")
    assert experiment.period.weights[1] == 0
    assert "not in the running" in act(manager, experiment, "ship", arm="green")


def test_two_people_recording_learnings_at_once_lose_nothing(manager):
    experiment = make_running()
    address = url("experiment_action", experiment.pk, "learnings")

    def seen(response):
        return html.unescape(re.search('name="seen" value="(.*?)"', response.text)[1])

    opened = manager.get(address)
    editing.edit_experiment(experiment.pk, {"learnings": "Theirs\nfirst"}, "colleague", at(1))
    clash = manager.post(address, {"learnings": "Mine", "seen": seen(opened)})
    assert re.search("They wrote: Theirs first .* Mine", words(clash))
    assert Experiment.objects.get().learnings == "Theirs\nfirst"
    act(manager, experiment, "learnings", learnings="Both", seen=seen(clash))
    assert experiment.learnings == "Both"


def test_dismissing_a_problem_needs_a_reason_and_goes_on_record(manager):
    experiment = scenes.skewed()
    assert "The weights are held" in words(manager.get(url("experiment_results", experiment.pk)))
    assert "required" in act(manager, experiment, "dismiss", check="sample_ratio")
    text = act(manager, experiment, "dismiss", check="sample_ratio", note="A load test.")
    assert "Traffic does not match the weights (dismissed)" in text
    history = words(manager.get(url("experiments_experiment_history", experiment.pk)))
    assert "A load test. manager" in history


def test_only_a_draft_can_be_deleted(manager):
    running, draft = make_running(), make_draft("idea")
    assert "does not apply now" in act(manager, running, "delete")
    manager.post(url("experiment_action", draft.pk, "delete"))
    assert list(Experiment.objects.all()) == [running]


def test_a_viewer_is_offered_no_action_and_can_take_none(db):
    experiment, viewer = scenes.decided(), signed_in(roles.VIEWER)
    assert "/do/" not in viewer.get(url("experiment_results", experiment.pk)).text
    for action in ACTIONS:
        address = url("experiment_action", experiment.pk, action)
        refusal = viewer.post(address, {"arm": "green"})
        assert refusal.status_code == 403
        assert "Your role does not allow this" in refusal.text


def test_djangos_own_views_offer_no_way_round_the_services(admin_client):
    experiment = make_running()
    before = list(Experiment.objects.values()), list(Activity.objects.values())
    for model, pk in [("experiment", experiment.pk), ("activity", Activity.objects.first().pk)]:
        base = f"/admin/experiments/{model}/"
        for view in ("change", "delete"):
            assert admin_client.post(f"{base}{pk}/{view}/", {"post": "yes"}).status_code == 404
        admin_client.post(
            base, {"action": "delete_selected", "_selected_action": pk, "post": "yes"}
        )
    assert (list(Experiment.objects.values()), list(Activity.objects.values())) == before


def test_history_shows_what_changed_and_routine_updates_on_request(manager):
    experiment = scenes.decided(tags=["old", "kept"])
    editing.edit_experiment(experiment.pk, {"tags": ["kept", "new"]}, "colleague", at(60))
    lifecycle.pause(experiment.pk, "someone", at(61))
    address = url("experiments_activity_changelist")
    text = words(manager.get(address, {"q": "colleague"}))
    assert "Tags old new" in text
    assert "Paused" not in text
    assert "Automatic update" not in words(manager.get(address))
    assert "Automatic update" in words(manager.get(address, {"updates": "on"}))
