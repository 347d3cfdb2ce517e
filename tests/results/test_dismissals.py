"""A dismissal covers a problem as it was, and one that grows is raised again."""

import pytest

from experiments.models import Conflict
from experiments.models.reports import Message
from experiments.results import health
from tests.factories import ACTOR, make_running
from tests.metrics.rows import at, enrol, fill, named, observe, update
from tests.reports.helpers import work

pytestmark = pytest.mark.django_db


def dismiss(experiment, check, hours):
    update(experiment, hours)
    health.dismiss(experiment, check, "Known.", ACTOR, at(hours))
    assert is_dismissed(experiment, check, hours + 0.1)


def is_dismissed(experiment, check, hours):
    return {one.check: one.dismissed for one in update(experiment, hours).results.health}[check]


@pytest.fixture
def lopsided():
    experiment = make_running(method="fixed", required_units=10**6)
    fill(experiment, [60, 60], units=660)
    enrol(experiment, named("extra", 320), 0)
    dismiss(experiment, "sample_ratio", 3)
    return experiment


@pytest.mark.parametrize(("arm", "units"), [(0, 3000), (0, 200), (1, 700)])
def test_more_misplaced_units_raise_it_again(lopsided, arm, units):
    enrol(lopsided, named("more", units), arm)
    snapshot = update(lopsided, 4)
    assert snapshot.unhealthy
    assert "grown since it was dismissed" in snapshot.results.health[0].text
    dismiss(lopsided, "sample_ratio", 5)


def test_sound_traffic_leaves_it_dismissed(lopsided):
    fill(lopsided, [90, 90], units=1000, hours=4)
    assert is_dismissed(lopsided, "sample_ratio", 6)


def test_small_steps_add_up(lopsided):
    states = []
    for step in range(3):
        enrol(lopsided, named(f"step{step}", 70), 0)
        states.append(is_dismissed(lopsided, "sample_ratio", 4 + step))
    assert states == [True, True, False]


def test_it_alerts_again_on_the_same_day(lopsided):
    enrol(lopsided, named("more", 3000), 0)
    update(lopsided, 4)
    work(at(4))
    assert Message.objects.filter(kind="alert.health_problem").count() == 2


def test_units_in_two_arms_are_raised_again_when_their_share_grows():
    experiment = make_running()

    def add(hours, conflicts):
        units = fill(experiment, [20, 20], hours=hours)[0][:conflicts]
        Conflict.objects.bulk_create(Conflict(experiment=experiment, unit=one) for one in units)

    add(1, 50)
    dismiss(experiment, "two_arms", 2)
    add(3, 50)
    assert is_dismissed(experiment, "two_arms", 4)
    add(5, 200)
    assert not is_dismissed(experiment, "two_arms", 6)


def test_missing_observations_are_raised_again_as_more_fall_due():
    experiment = make_running(baseline=0.05)
    fill(experiment, [0, 0])
    dismiss(experiment, "no_observations", 30)
    fill(experiment, [0, 0], hours=31)
    assert not is_dismissed(experiment, "no_observations", 60)


def test_misspelt_ids_are_raised_again_when_more_are_lost():
    experiment = make_running()
    control, _ = fill(experiment, [10, 10])
    observe([unit.upper() for unit in control[20:40]])
    dismiss(experiment, "unmatched_observations", 5)
    observe([unit.upper() for unit in control[40:140]])
    assert not is_dismissed(experiment, "unmatched_observations", 6)


@pytest.mark.parametrize(("check", "units"), [("observation_fall", 60), ("no_traffic", 0)])
def test_a_fall_that_goes_on_is_raised_again(check, units):
    experiment = make_running(method="fixed")
    for day in range(4):
        fill(experiment, [30, 30], units=60, hours=24 * day + 1)
        update(experiment, 24 * day + 24)
    fill(experiment, [2, 2], units=units, hours=97)
    dismiss(experiment, check, 120)
    fill(experiment, [2, 2], units=units, hours=121)
    assert not is_dismissed(experiment, check, 144)
