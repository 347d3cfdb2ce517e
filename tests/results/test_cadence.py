from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest
import time_machine
from hypothesis import given
from hypothesis import strategies as st

from experiments import tasks
from experiments.jobs import runs
from experiments.jobs.clock import latest_due, next_due
from experiments.models import Run, Snapshot
from tests.factories import LAUNCH, make_running

NEW_YORK = ZoneInfo("America/New_York")


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


def tick_at(moment):
    with time_machine.travel(moment, tick=False):
        tasks.tick()


def test_nine_in_new_york_moves_an_hour_when_the_clocks_change():
    assert next_due(utc(2027, 3, 13), time(9), NEW_YORK) == utc(2027, 3, 13, 14)
    assert next_due(utc(2027, 3, 14), time(9), NEW_YORK) == utc(2027, 3, 14, 13)


@pytest.mark.parametrize(
    ("at", "zone", "day", "expected"),
    [
        (time(2, 30), "America/New_York", utc(2027, 3, 14), utc(2027, 3, 14, 7, 30)),
        (time(1, 30), "America/Los_Angeles", utc(2027, 11, 7), utc(2027, 11, 7, 8, 30)),
    ],
)
def test_a_skipped_or_repeated_time_comes_due_once(at, zone, day, expected):
    ticks = [day + timedelta(minutes=minute) for minute in range(24 * 60)]
    due = {latest_due(tick, at, ZoneInfo(zone)) for tick in ticks}
    assert {moment for moment in due if moment >= day} == {expected}


@given(
    st.datetimes(utc(2024, 1, 1).replace(tzinfo=None), utc(2035, 1, 1).replace(tzinfo=None)),
    st.times(),
    st.sampled_from(["UTC", "Australia/Lord_Howe", "America/Santiago", "Pacific/Kiritimati"]),
)
def test_no_due_time_lies_between_the_latest_and_the_next(now, at, zone):
    now, rule = now.replace(tzinfo=UTC), (at.replace(fold=0), ZoneInfo(zone))
    assert latest_due(now, *rule) <= now < next_due(now, *rule)
    assert next_due(latest_due(now, *rule), *rule) == next_due(now, *rule)


def test_two_schedulers_for_seven_days_make_seven_updates(db, run_tasks):
    make_running()
    for hour in range(0, 7 * 24, 6):
        moment = LAUNCH + timedelta(hours=hour)
        runs.plan(tasks.JOBS.values(), moment)
        tick_at(moment)
    assert Snapshot.objects.count() == Run.objects.filter(job="update").count() == 7


def test_the_update_runs_at_the_local_hour_or_hourly(db, run_tasks, settings):
    settings.TIME_ZONE, settings.MANYARM_UPDATE_HOUR = "Asia/Tokyo", 23
    nightly, hourly = make_running("nightly"), make_running("hourly", cadence="hourly")
    for hour in range(1, 5):
        tick_at(LAUNCH + timedelta(hours=hour))
    assert [snapshot.taken_at for snapshot in nightly.snapshots.all()] == [utc(2026, 3, 2, 14)]
    assert hourly.snapshots.count() == 4


def test_downtime_shows_as_overdue_and_is_caught_up_in_one_update(db, run_tasks, client):
    make_running()
    with time_machine.travel(LAUNCH + timedelta(days=3)):
        assert client.get("/healthz/updates").status_code == 503
        tasks.tick()
        assert client.get("/healthz/updates").status_code == 200
    assert Snapshot.objects.count() == 1


def test_one_failing_experiment_holds_up_no_other(db, run_tasks):
    broken, sound = make_running("broken"), make_running("sound")
    broken.method = "withdrawn"
    broken.save()
    tick_at(LAUNCH + timedelta(days=1))
    assert Snapshot.objects.get().experiment == sound
    assert "withdrawn" in Run.objects.get(job="update", subject=broken.pk).error
