import pytest

from experiments.design import lifecycle
from experiments.errors import Refused
from experiments.models import Conflict, Dismissal, Run
from experiments.results import health
from experiments.results.latest import current_results
from tests.factories import ACTOR, make_running
from tests.metrics.rows import at, enrol, fill, named, observe, update

pytestmark = pytest.mark.django_db
WEEK = 7 * 24


def problems(experiment, hours):
    return {one.check: one.serious for one in update(experiment, hours).results.health}


@pytest.fixture
def lopsided():
    """Green wins clearly, but the control has 150 units too many."""
    experiment = make_running(practical_difference=0.05)
    fill(experiment, [20, 80])
    enrol(experiment, named("extra", 150), 0)
    return experiment


def test_a_serious_problem_holds_weights_and_verdict_until_dismissed(lopsided, admin_user):
    snapshot = update(lopsided, WEEK)
    assert (snapshot.verdict, snapshot.unhealthy) == ("collecting", True)
    assert (lopsided.status, lopsided.period.weights) == ("running", [0.5, 0.5])
    assert "green has 200 units" in snapshot.results.health[0].text

    health.dismiss(lopsided, "sample_ratio", "A known bot.", admin_user, at(WEEK))
    assert Dismissal.objects.get().user == admin_user
    assert "A known bot." in lopsided.activities.get(kind="dismissed").text
    assert Run.objects.filter(subject=lopsided.pk).exists()
    assert current_results(lopsided).health[0].dismissed
    snapshot = update(lopsided, WEEK + 1)
    assert (snapshot.verdict, snapshot.problems, lopsided.status) == ("winner", [], "concluded")


def test_a_dismissal_lasts_until_the_problem_clears(lopsided):
    update(lopsided, 2)
    health.dismiss(lopsided, "sample_ratio", "Known.", "an API key", at(2))
    assert [update(lopsided, hours).unhealthy for hours in (3, 4)] == [False, False]
    enrol(lopsided, named("balance", 150), 1)
    assert problems(lopsided, 5) == {}
    enrol(lopsided, named("again", 300), 1)
    assert update(lopsided, 6).unhealthy


@pytest.mark.parametrize(("check", "note"), [("sample_ratio", " "), ("two_arms", "Fine.")])
def test_a_dismissal_needs_a_reason_and_an_open_problem(lopsided, check, note):
    update(lopsided, 2)
    with pytest.raises(Refused):
        health.dismiss(lopsided, check, note, ACTOR, at(2))


def test_a_small_new_experiment_is_healthy():
    experiment = make_running(traffic=0.1)
    assert problems(experiment, 20) == {}
    fill(experiment, [0, 0], units=30, hours=21)
    observe(named("visitor", 150))
    assert problems(experiment, 72) == {}


def test_no_traffic_is_reported_unless_paused():
    experiment = make_running()
    assert problems(experiment, 48) == {"no_traffic": False}
    lifecycle.pause(experiment.pk, ACTOR, at(49))
    assert problems(experiment, 72) == {}


@pytest.mark.parametrize(("count", "serious"), [(3, False), (50, True)])
def test_units_in_two_arms_are_reported(count, serious):
    experiment = make_running()
    control, _ = fill(experiment, [20, 20])
    Conflict.objects.bulk_create(Conflict(experiment=experiment, unit=u) for u in control[:count])
    assert problems(experiment, 30) == {"two_arms": serious}


def test_no_observations_are_reported_once_some_are_overdue():
    experiment = make_running(baseline=0.05)
    control, _ = fill(experiment, [0, 0], units=100)
    assert problems(experiment, 5) == {}
    assert problems(experiment, 30) == {"no_observations": True}
    observe(control[:9], 0)
    assert "outside the metric's window" in update(experiment, 31).results.health[0].text
    observe(control[:9])
    assert problems(experiment, 32) == {}


def test_observations_under_other_ids_are_reported_with_examples():
    experiment = make_running()
    fill(experiment, [0, 0], units=50)
    observe(named("cookie", 60))
    (problem,) = update(experiment, 5).results.health
    assert problem.check == "unmatched_observations"
    assert "“cookie-0”" in problem.text


def test_ids_that_match_but_for_case_are_reported():
    experiment = make_running()
    control, _ = fill(experiment, [5, 5], units=50)
    observe([unit.upper() for unit in control[20:40]])
    assert problems(experiment, 5) == {"unmatched_observations": True}


@pytest.mark.parametrize(
    ("units", "conversions", "traffic", "expected"),
    [
        (30, 15, 1, {}),
        (6, 3, 1, {"traffic_fall": False}),
        (6, 3, 0.1, {}),
        (0, 0, 1, {"no_traffic": False}),
        (60, 2, 1, {"observation_fall": True}),
    ],
)
def test_a_sudden_fall_in_volume_is_reported(units, conversions, traffic, expected):
    experiment = make_running(method="fixed")
    for day in range(4):
        fill(experiment, [30, 30], units=60, hours=24 * day + 1)
        assert problems(experiment, 24 * day + 24) == {}
    experiment.traffic = traffic
    experiment.save()
    fill(experiment, [conversions] * 2, units=units, hours=97)
    assert problems(experiment, 120) == expected
