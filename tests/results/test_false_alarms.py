"""Silences that the experiment's own state explains raise no alarm."""

import pytest

from experiments.design import lifecycle
from experiments.results import health
from tests.factories import ACTOR, make_running
from tests.metrics.rows import at, fill, named, observe, update
from tests.results.test_health import problems

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize(
    ("hours", "expected"),
    [(-5, {}), (0.5, {}), (3.5, {}), (6, {}), (2, {"unmatched_observations": False})],
    ids=["before the launch", "before any unit", "in a pause", "while closed", "while enrolling"],
)
def test_strangers_events_count_only_while_they_could_have_enrolled(hours, expected):
    experiment = make_running()
    fill(experiment, [0, 0], units=40)
    lifecycle.pause(experiment.pk, ACTOR, at(3))
    lifecycle.resume(experiment.pk, ACTOR, at(4))
    lifecycle.close_enrolment(experiment.pk, ACTOR, at(5))
    observe(named("stranger", 100), hours)
    assert problems(experiment, 7) == expected


@pytest.mark.parametrize("closed_days", [1, 2])
def test_days_of_closed_enrolment_are_no_fall_in_traffic(closed_days):
    experiment = make_running(method="fixed", ask_first=True)
    for day in range(5):
        fill(experiment, [30, 30], units=60, hours=24 * day + 1)
        update(experiment, 24 * day + 24)
    lifecycle.close_enrolment(experiment.pk, ACTOR, at(121))
    end = 120 + 24 * closed_days
    for hours in range(144, end, 24):
        update(experiment, hours)
    lifecycle.resume(experiment.pk, ACTOR, at(end - 1))
    assert problems(experiment, end) == {}
    assert health.bequeath(experiment).reopened_day == pytest.approx((end - 1) / 24)
    assert problems(experiment, end + 24) == {"no_traffic": False}


def test_a_test_that_was_closed_from_its_start_has_two_days_to_find_traffic():
    experiment = make_running()
    lifecycle.close_enrolment(experiment.pk, ACTOR, at(1))
    lifecycle.resume(experiment.pk, ACTOR, at(71))
    assert problems(experiment, 72) == {}
    assert "in 2 days" in update(experiment, 120).results.health[0].text
