"""Charts over time, from seconds to years."""

from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone
from hypothesis import example, given, settings
from hypothesis import strategies as st

from experiments.models import Snapshot
from experiments.results import display
from experiments.results.showing.time_axis import time_axis
from tests.admin import scenes
from tests.admin.browsing import watched_page
from tests.admin.people import charts, url
from tests.metrics.rows import at
from tests.results.test_in_a_browser import PHONE, enter, roles

START = datetime(2027, 3, 2, 14, 3, 20, tzinfo=UTC)


@pytest.mark.parametrize(
    ("span", "labels", "title"),
    [
        (timedelta(seconds=12), "14:03:20|14:03:22|14:03:24", "2 Mar, UTC"),
        (timedelta(minutes=9), "14:04|14:06|14:08", "2 Mar, UTC"),
        (timedelta(hours=30), "Tue 18:00|Wed 00:00|Wed 06:00", "2 Mar to 3 Mar, UTC"),
        (timedelta(days=11), "3 Mar|5 Mar|7 Mar", ""),
        (timedelta(days=150), "Apr 2027|May 2027|Jun 2027", ""),
    ],
)
def test_marks_are_round_moments_at_the_scale_of_the_updates(span, labels, title):
    axis = time_axis([START, START + span], START - timedelta(days=11))
    assert ("|".join(list(axis["ticks"].values())[:3]), axis["xTitle"]) == (labels, title)


@settings(derandomize=True, deadline=None)
@given(
    st.timedeltas(timedelta(0), timedelta(days=366)).map(lambda later: START + later),
    st.floats(0.5, 8),
    st.sampled_from(["UTC", "Europe/Berlin", "Asia/Kathmandu"]),
)
@example(datetime(2027, 10, 31, 0, 50, tzinfo=UTC), 3.1, "Europe/Berlin")
def test_any_span_has_a_few_marks_within_it_and_no_label_twice(first, power, zone):
    with timezone.override(zone):
        axis = time_axis([first, first + timedelta(seconds=10**power)], first)
    places, labels = list(axis["ticks"]), set(axis["ticks"].values())
    assert 2 <= len(places) == len(labels) <= 8
    assert places == sorted(places)
    assert 0 <= places[0] < places[-1] <= axis["x"][-1]


def add_updates(hours):
    values = Snapshot.objects.values().last()
    Snapshot.objects.bulk_create(
        Snapshot(**values | {"id": None, "taken_at": at(one)}) for one in hours
    )


def test_a_burst_of_updates_does_not_thin_away_the_days_before_it(manager):
    experiment = scenes.decided()
    add_updates([74, 98, *(100 + minute / 60 for minute in range(300))])
    days = charts(manager.get(url("experiment_results", experiment.pk)))[1]["x"]
    assert days[:4] == pytest.approx([hours / 24 for hours in (26, 50, 74, 98)])


@pytest.mark.browser
def test_updates_minutes_apart_are_drawn_over_clock_times(browser, live_server):
    experiment = scenes.decided()
    experiment.snapshots.filter(taken_at=at(26)).update(taken_at=at(49.9))
    with watched_page(browser, live_server.url, **PHONE) as page:
        enter(page, roles.VIEWER)
        page.goto(url("experiment_results", experiment.pk))
        labels = page.evaluate(
            "Chart.getChart([...document.querySelectorAll('canvas')].at(-1))"
            ".scales.x.ticks.map(tick => tick.label)"
        )
    minutes = {f"{at(49.9 + n / 60) + timedelta(seconds=1):%H:%M}" for n in range(7)}
    assert len(labels) == len(set(labels) & minutes) >= 3


def test_a_short_run_is_told_in_minutes_or_hours():
    lengths = [display.elapsed(minutes / 1440) for minutes in (0.2, 25, 180, 1440, 3000)]
    assert lengths == ["1 minute", "25 minutes", "3 hours", "1 day", "2 days"]
