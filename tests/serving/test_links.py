from django.utils import timezone

from experiments.models import Assignment
from experiments.results.updates import update_experiment
from tests.factories import make_running
from tests.serving.test_assign import move_weights


def arm_of(api, unit):
    return api.post("/api/v1/assign", {"experiment": "checkout", "unit": unit}).json()["arm"]


def link(api, anonymous, unit):
    return api.post("/api/v1/links", {"anonymous": anonymous, "unit": unit})


def test_a_unit_that_signs_in_keeps_its_arm_and_counts_once(api):
    experiment = make_running()
    move_weights(experiment, (0, 1))
    assert arm_of(api, "visitor") == "green"
    move_weights(experiment, (1, 0))
    assert link(api, "visitor", 7).json() == {"created": True}
    assert link(api, "visitor", 7).json() == {"created": False}
    api.post("/api/v1/observations", {"observations": [{"unit": "7", "event": "purchase"}]})
    assert arm_of(api, 7) == "green"
    arms = update_experiment(experiment.pk, timezone.now()).results.arms
    assert [(arm.units, arm.total) for arm in arms] == [(0, 0), (1, 1)]


def test_ids_that_saw_different_arms_keep_them_and_are_noted(api):
    experiment = make_running()
    for unit, weights in [("visitor", (0, 1)), ("ann", (1, 0))]:
        move_weights(experiment, weights)
        arm_of(api, unit)
    link(api, "visitor", "ann")
    link(api, "phone", "ann")
    assert [arm_of(api, unit) for unit in ("visitor", "ann", "phone")] == [
        "green",
        "control",
        "green",
    ]
    assert Assignment.objects.count() == 2
    (problem,) = update_experiment(experiment.pk, timezone.now()).results.health
    assert (problem.check, problem.serious) == ("two_arms", False)


def test_a_shared_device_does_not_fold_two_people_into_one(api):
    link(api, "kiosk", "ann")
    refusal = link(api, "kiosk", "bob")
    assert refusal.status_code == 409
    assert "sign-out" in refusal.json()["error"]


def test_a_tester_does_not_count_through_the_id_that_they_had_before_signing_in(api):
    experiment = make_running(testers=[{"unit": "qa", "arm": "green"}])
    arm_of(api, "visitor")
    link(api, "visitor", "qa")
    api.post("/api/v1/observations", {"observations": [{"unit": "qa", "event": "purchase"}] * 2})
    arms = update_experiment(experiment.pk, timezone.now()).results.arms
    assert [(arm.units, arm.total) for arm in arms] == [(0, 0), (0, 0)]
