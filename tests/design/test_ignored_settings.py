"""A setting that the method would ignore is refused, but one that is stored does no harm."""

import pytest
from django.core.exceptions import ValidationError

from experiments.design import editing, lifecycle
from experiments.design.definitions import describe_experiment
from experiments.errors import Refused
from experiments.models import Experiment
from tests.factories import ACTOR, LAUNCH, make_draft, make_key, make_metric, make_running
from tests.metrics.rows import fill, update

pytestmark = pytest.mark.django_db
RISKY = [{"key": "control", "share": 0.99}, {"key": "risky", "share": 0.01}]


def edit(experiment, **values):
    return editing.edit_experiment(experiment.pk, values, ACTOR, LAUNCH)


@pytest.mark.parametrize(
    ("values", "field", "instead"),
    [
        ({"arms": RISKY}, "arms", ["fixed", "control_share", "traffic"]),
        ({"arms": RISKY, "method": "thompson"}, "arms", ["fixed"]),
        ({"required_units": 500}, "required_units", ["fixed", "epsilon_greedy", "min_days"]),
        ({"method": "fixed", "min_days": 14}, "min_days", ["required_units", "prove"]),
    ],
)
def test_the_api_refuses_it_and_names_what_would_do_it(client, values, field, instead):
    make_metric()
    body = {"key": "a", "name": "A", "metric": "purchase", "practical_difference": 0.01}
    reply = client.post(
        "/api/v1/experiments",
        body | {"arms": [{"key": "control"}, {"key": "green"}]} | values,
        "application/json",
        headers={"Authorization": f"Bearer {make_key()}"},
    )
    assert (reply.status_code, Experiment.objects.count()) == (400, 0)
    assert [word for word in (f"{field}:", *instead) if word not in reply.text] == []


def test_an_edit_cannot_bring_one_in():
    with pytest.raises(ValidationError, match="ignore these shares"):
        edit(make_draft("split", arms=RISKY, method="fixed"), method="earn")
    with pytest.raises(ValidationError, match="ignore these shares"):
        editing.add_arm(make_running().pk, {"key": "risky", "share": 0.01}, ACTOR, LAUNCH)


def test_equal_shares_pass_and_take_another_arm():
    experiment = make_running(arms=[arm | {"share": 50} for arm in RISKY])
    assert editing.add_arm(experiment.pk, {"key": "new"}, ACTOR, LAUNCH).arms.count() == 3


def test_a_running_experiment_that_has_them_is_still_edited_and_updated():
    experiment = make_running()
    experiment.arms.filter(index=1).update(share=0.01)
    Experiment.objects.update(required_units=500)
    arms = [arm | {"name": arm["key"].upper()} for arm in describe_experiment(experiment)["arms"]]
    edit(experiment, arms=[*arms, {"key": "new"}], max_days=90)
    fill(experiment, [20, 30])
    assert [arm.name for arm in update(experiment, 48).results.arms] == ["CONTROL", "GREEN", "new"]


def test_a_draft_that_has_them_starts_only_once_they_are_in_force():
    draft = make_draft()
    draft.arms.filter(index=1).update(share=0.25)
    edit(draft, name="Renamed")
    with pytest.raises(Refused, match="ignore these shares"):
        lifecycle.start(draft.pk, ACTOR, LAUNCH)
    edit(draft, method="fixed")
    assert lifecycle.start(draft.pk, ACTOR, LAUNCH).period.weights == pytest.approx([0.8, 0.2])
