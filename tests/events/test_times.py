"""A time is as precise as it was given. Launch is at noon on 2 March 2026."""

import pytest

from experiments.durations import DAY_US, HOUR_US, MINUTE_US, SECOND_US
from experiments.events.ingest import record_observations
from experiments.events.times import SenderClock, read_time
from experiments.metrics import tallies
from experiments.stats.aggregates.moments import X, Y
from tests.factories import make_metric, make_running
from tests.metrics.rows import at, enrol, figures, named, update, us

pytestmark = pytest.mark.django_db

NOON = us(0) // SECOND_US
A_SECOND = 1 / 3600


def arrive(timestamp, after_seconds=10**6, sent_at=None, unit="ann", event="purchase", value=1):
    now_us = us(0) + round(after_seconds * SECOND_US)
    item = {"unit": unit, "event": event, "timestamp": timestamp, "value": value}
    assert record_observations([item], now_us, SenderClock.of(sent_at, now_us)).accepted


def outcome_and_history(experiment, metric=None):
    definition = tallies.specify_tally(experiment, metric or experiment.metric, [], [])
    moments = tallies.tally(definition, tallies.read_marks(at(999)))
    return tuple(moments.about(0.0)[[Y, X]].sum(axis=1))


@pytest.mark.parametrize(
    ("time", "precision_us"),
    [
        ("2026-03-02", DAY_US),
        ("20260302", DAY_US),
        ("2026-03-02T12", HOUR_US),
        ("2026-03-02 12:00+05:30", MINUTE_US),
        ("2026-03-02T00:00:00Z", SECOND_US),
        ("20260302T120000-0100", SECOND_US),
        ("2026-03-02T12:00:00.5", 100_000),
        ("2026-03-02T12:00:00.000Z", 1_000),
        ("2026-03-02T12:00:00.000000000Z", 1),
        (NOON, SECOND_US),
        (NOON * 1000, SECOND_US),
        (NOON * 1000 + 7, 1_000),
        (NOON + 0.123456, 1),
    ],
)
def test_precision_is_read_from_the_spelling(time, precision_us):
    assert read_time(time, "timestamp")[1] == precision_us


@pytest.mark.parametrize("slow_by", [0, 0.5, 7200.3, -40])
@pytest.mark.parametrize("rounded", [int, float])
def test_a_click_just_after_exposure_counts_though_dated_to_the_second(slow_by, rounded):
    experiment = make_running()
    for number, unit in enumerate(named("unit", 50)):
        clicked = number / 50 + 0.1
        enrol(experiment, [unit], 0, number / 50 * A_SECOND)
        clock = NOON + clicked - slow_by
        arrive(int(clock), clicked + 0.01, rounded(clock), unit)
    assert figures(update(experiment, 48))[0] == (50, 50)


@pytest.mark.parametrize(
    ("timestamp", "arrives", "sent_at", "counts"),
    [
        (NOON, 0.6, None, (1, 0)),
        (NOON, 0.4, None, (0, 0)),
        (NOON - 1, 9, None, (0, 0)),
        (NOON + 0.499, 9, None, (0, 0)),
        (NOON + 0.499, 9.9, NOON + 9, (0, 0)),
        (NOON + 0.5, 9, None, (1, 0)),
        ("2026-03-02T12:00", 99, None, (1, 0)),
        ("2026-03-02T11:59", 99, None, (0, 0)),
        ("2026-03-02T11:49", 99, None, (0, 1)),
        ("2026-03-02", 99, None, (1, 0)),
        ("2026-03-02", -3600, None, (0, 1)),
        ("2026-03-01", 99, NOON + 98.9, (0, 1)),
        ("2026-03-03", 10**6, None, (1, 0)),
        ("2026-03-04", 10**6, None, (0, 0)),
    ],
)
def test_it_is_an_outcome_if_it_may_follow_exposure_and_history_if_it_surely_came_before(
    timestamp, arrives, sent_at, counts
):
    experiment = make_running()
    enrol(experiment, ["ann"], 0, A_SECOND / 2)
    arrive(timestamp, arrives, sent_at)
    assert outcome_and_history(experiment) == counts


def test_both_parts_of_a_ratio_read_a_bare_date_by_their_own_windows():
    experiment = make_running()
    make_metric("spend", kind="sum", event="purchase", window_hours=1)
    make_metric("later", kind="sum", event="purchase", delay_hours=24)
    ratio = make_metric("ratio", kind="ratio", event="", numerator="spend", denominator="later")
    enrol(experiment, ["ann"], 0)
    for day in range(1, 6):
        arrive(f"2026-03-0{day}", value=10**day)
    assert outcome_and_history(experiment, ratio) == (100, 11_000)


def test_the_window_of_an_exposure_with_a_bare_date_closes_after_that_whole_day():
    experiment = make_running()
    enrol(experiment, named("idle", 9), 1, -99)
    enrol(experiment, ["ann"], 0, 12, precision_us=DAY_US)
    assert figures(update(experiment, 40))[0] == (1, 0)
    arrive("2026-03-04T23:00:00")
    assert figures(update(experiment, 61)) == [(1, 1), (9, 0)]


def test_a_bare_date_counts_for_one_of_a_pool_members_exposures():
    experiment = make_running(members=["ann", "bob"])
    enrol(experiment, ["ann"], 0, 1, round=1)
    enrol(experiment, ["ann"], 1, 5, round=2)
    arrive("2026-03-02")
    assert figures(update(experiment, 48)) == [(1, 0), (1, 1)]
