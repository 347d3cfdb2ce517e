import numpy as np
import pytest

from experiments.durations import DAY_US
from tests.factories import make_metric, make_running
from tests.metrics.kinds.units import bootstrap_error, enrol_arm, send, shown_error
from tests.metrics.rows import enrol, figures, link, update

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize(("zone", "days"), [("UTC", 3), ("America/New_York", 2)])
def test_days_are_those_of_the_installations_calendar(settings, zone, days):
    """The launch is at noon UTC, so hours 11 and 13 lie on either side of its midnight."""
    settings.TIME_ZONE = zone
    assert make_metric("days", kind="active_days", event="open").window_hours == 168
    experiment = make_running(metric="days")
    enrol(experiment, ["a", "idle"], 0)
    link("a", "account")
    send([("a", "open", hours, None) for hours in (-30, 2, 3, 11, 13, 48, 170)])
    send([("account", "open", 49, None), ("a", "other", 100, None)])
    send([("a", "open", 36, None)], precision_us=DAY_US)
    assert figures(update(experiment, 200)) == [(2, days), (0, 0)]


def test_figures_agree_with_a_bootstrap_and_history_narrows_them():
    make_metric("days", kind="active_days", event="open")
    experiment, rng = make_running(metric="days"), np.random.default_rng(1)
    arms, history = [], []
    for arm in (0, 1):
        units, habits = enrol_arm(experiment, arm, 300), rng.beta(0.5, 1.2 - 0.2 * arm, (300, 1))
        came, before = rng.random((2, 300, 7)) < habits
        send((units[unit], "open", 2 + 24 * int(day), None) for unit, day in np.argwhere(came))
        history += [
            (units[unit], "open", -24 * int(day), None) for unit, day in np.argwhere(before)
        ]
        arms.append(came.sum(1))
    green = update(experiment, 200).results.arms[1]
    assert green.difference == pytest.approx(arms[1].mean() - arms[0].mean())
    assert shown_error(green) == pytest.approx(bootstrap_error(arms, np.mean), rel=0.15)
    send(history)
    assert update(experiment, 201).results.metric.variance_reduction > 0.4
