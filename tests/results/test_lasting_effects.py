"""Effects that change with time, through the real update."""

from datetime import date

import numpy as np
import pytest

from experiments.design import editing, lifecycle
from experiments.results.analysis import analyse
from tests.factories import ACTOR, make_metric, make_running
from tests.metrics.rows import at, enrol, fill, named, observe, update

pytestmark = pytest.mark.django_db


def serve_day(experiment, day, rates, units, rng):
    """A day's units, at the weights in force. The launch is at noon on a Monday."""
    period = experiment.period
    for arm, count in enumerate(rng.multinomial(units, period.weights)):
        group = enrol(experiment, named(f"d{day}a{arm}", count), arm, 24 * day + 1, period.number)
        observe(group[: rng.binomial(count, rates[arm])], 24 * day + 2)


@pytest.mark.parametrize("method", ["earn", "fixed"])
def test_a_treatment_that_is_only_new_is_not_shipped(method):
    make_metric(window_hours=12)
    experiment = make_running(method=method, practical_difference=0.04)
    rng = np.random.default_rng(0)
    for day in range(56):
        serve_day(experiment, day, [0.4, 0.36 + 0.45 * 0.5 ** (day / 2)], 400, rng)
        results = update(experiment, 24 * (day + 1)).results
        if experiment.chosen_arm:
            break
    assert (results.verdict.kind, experiment.chosen_arm.key) == ("keep_control", "control")
    assert [(change.kind, change.arm) for change in results.changes] == [("fading", "green")]
    assert results.by_day[0].lifts[1][0] == pytest.approx(0.41, abs=0.1)
    if method == "fixed":
        assert (day + 1, experiment.periods.count(), len(results.by_day)) == (14, 1, 14)


def test_days_follow_the_installations_time_zone(settings):
    settings.TIME_ZONE = "Pacific/Auckland"  # where noon in UTC is one the next morning
    experiment = make_running(method="fixed")
    for hours in (1, 22, 24):
        fill(experiment, [40, 60], hours=hours)
    by_day = update(experiment, 60).results.by_day
    assert [(one.day, one.date) for one in by_day] == [(1, date(2026, 3, 3)), (2, date(2026, 3, 4))]


def test_a_pause_stops_each_arms_clock_but_not_the_calendar():
    experiment = make_running()
    lifecycle.pause(experiment.pk, ACTOR, at(12))
    lifecycle.resume(experiment.pk, ACTOR, at(90))
    editing.add_arm(experiment.pk, {"key": "blue"}, ACTOR, at(96))
    for hours, period, arms in ((1, 1, 2), (91, 1, 2), (97, 2, 3), (109, 2, 3), (110, 1, 2)):
        fill(experiment, [5] * arms, units=10, hours=hours, period=period)
    experiment.refresh_from_db()
    times = analyse(experiment, at(114)).review.look.changes.times
    assert times.monday == date(2026, 3, 2)
    # The fourth row's units came under a period that had ended.
    assert times.start.tolist() == [0.5, 4, 4.5, 5, 5]
    assert times.length.tolist() == [0.5, 0.25, 0.5, 0, 0.25]
    assert times.age[:, 0].tolist() == [0, 0.5, 0.75, 1.25, 1.25]
    assert times.age[:, 2].tolist() == [0, 0, 0, 0.5, 0.5]


def test_a_secondary_metrics_lift_is_the_lasting_one_too():
    make_metric("click")
    experiment = make_running(method="fixed", secondary_metrics=["click"])
    for day in range(10):
        control, green = fill(experiment, [0, 0], units=600, hours=24 * day + 1)
        observe(control[:120] + green[: 120 + round(400 * 0.5**day)], 24 * day + 2, "click")
    (secondary,) = update(experiment, 11 * 24).results.secondary
    assert secondary.arms[1].mean - secondary.arms[0].mean > 0.13
    assert secondary.arms[1].lift == pytest.approx(0, abs=0.02)
