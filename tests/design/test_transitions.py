import pytest

from experiments.admin.design.actions import ACTIONS
from experiments.design import lifecycle
from experiments.design.transitions import TRANSITIONS, is_offered
from experiments.errors import Refused
from tests.factories import ACTOR, LAUNCH, make_draft

pytestmark = pytest.mark.django_db

LIVE = "ship roll_back update learnings"
# The steps that reach each state, and the actions that its pages offer.
OFFERED = {
    "": "start archive delete",
    "archive": "restore",
    "start": f"{LIVE} add_arm pause close",
    "start pause": f"{LIVE} add_arm resume",
    "start close": f"{LIVE} pause resume",
    "start close pause": f"{LIVE} resume",
    "start roll_back": "ship learnings archive",
    "start roll_back archive": "ship learnings restore",
}


def reach(steps, key="checkout"):
    experiment = make_draft(key)
    for step in steps.split():
        experiment = lifecycle.STEPS[step](experiment.pk, ACTOR, LAUNCH)
    return experiment


def test_every_action_has_a_transition():
    assert {*ACTIONS, *lifecycle.STEPS, "stop", "rule"} == set(TRANSITIONS)


@pytest.mark.parametrize("steps", OFFERED)
def test_each_state_offers_its_own_actions(steps):
    experiment = reach(steps)
    offered = {action for action in ACTIONS if is_offered(experiment, action)}
    assert offered == set(OFFERED[steps].split())


@pytest.mark.parametrize("steps", [one for one in OFFERED if "archive" not in one])
def test_a_step_works_where_it_is_offered_and_is_refused_elsewhere(steps):
    for action, step in lifecycle.STEPS.items():
        experiment = reach(steps, key=action)
        if action in OFFERED[steps].split():
            assert step(experiment.pk, ACTOR, LAUNCH).revision == experiment.revision + 1
        elif action == "roll_back" and experiment.chosen_arm:
            step(experiment.pk, ACTOR, LAUNCH)
            assert experiment.activities.filter(kind="concluded").count() == 1
        else:
            with pytest.raises(Refused):
                step(experiment.pk, ACTOR, LAUNCH)
