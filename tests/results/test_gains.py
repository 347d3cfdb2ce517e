"""The gain over an even split comes from moved weights, and never from the luck of the draw."""

import pytest

from experiments.design import editing, lifecycle
from experiments.models import Experiment
from experiments.reports.digests import savings
from tests.admin.people import url
from tests.factories import ACTOR, make_running
from tests.metrics.rows import at, enrol, fill, named, observe, update

pytestmark = pytest.mark.django_db


def draw_unevenly(experiment, hours=1, period=1):
    """Green is far better, and chance gave the control 40 more units."""
    fill(experiment, [100, 180], units=1000, hours=hours, period=period)
    enrol(experiment, named(f"luck{hours}", 40), 0, hours, period)


@pytest.mark.parametrize("method", ["fixed", "earn"])
def test_weights_that_never_moved_gained_and_lost_nothing(method):
    experiment = make_running(method=method)
    draw_unevenly(experiment)
    assert update(experiment, 7 * 24).results.saved == 0
    assert savings(Experiment.objects.all()) == ()


def test_an_added_and_a_retired_arm_are_no_move():
    experiment = make_running(arms=["control", "green", "red"])
    lifecycle.retire(experiment.pk, "red", "", ACTOR, at(1))
    draw_unevenly(experiment, hours=2, period=2)
    editing.add_arm(experiment.pk, {"key": "blue"}, ACTOR, at(3))
    for arm in (0, 1, 3):
        enrol(experiment, named(f"late{arm}", 50 + arm), arm, 4, period=3)
    assert update(experiment, 48).results.saved == 0


def test_moved_weights_gain_the_lift_on_each_unit_moved():
    experiment = make_running(ask_first=True)
    draw_unevenly(experiment)
    with lifecycle.locked(experiment.pk) as locked:
        lifecycle.open_period(locked, [0.1, 0.9], at(2))
    observe(enrol(experiment, named("c", 110), 0, 3, period=2)[:11], 4)
    observe(enrol(experiment, named("g", 890), 1, 3, period=2)[:160], 4)
    results = update(experiment, 48).results
    assert results.saved == pytest.approx(400 * results.arms[1].lift)
    assert savings(Experiment.objects.all())[0].amount == results.saved


def test_noise_that_an_earlier_release_stored_is_not_shown(manager):
    experiment = make_running(method="fixed")
    draw_unevenly(experiment)
    snapshot = update(experiment, 48)
    snapshot.results_json["saved"] = -63.7
    snapshot.save()
    page = manager.get(url("experiment_results", experiment.pk))
    assert page.context["saved"]["figure"] == "0"
    assert savings(Experiment.objects.all()) == ()
