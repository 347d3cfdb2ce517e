from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest
from django.db import connection
from hypothesis import given
from hypothesis import strategies as st

from experiments.jobs import runs
from experiments.models import Run
from experiments.models.reports import Message, Schedule
from experiments.reports import schedules, timing
from experiments.reports.jobs import JOBS
from tests.reports.helpers import make_schedule, work

DAY, HOUR = timedelta(days=1), timedelta(hours=1)
pytestmark = pytest.mark.django_db


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def sent_between(start, end, step=HOUR / 2):
    while start <= end:
        work(start)
        start += step
    return [message.created_at for message in Message.objects.order_by("pk")]


def test_nine_in_new_york_follows_the_clocks_forward(mailoutbox):
    start = utc("2027-03-13 12:00")
    make_schedule(start, time=time(9), time_zone="America/New_York")
    sent = sent_between(start, start + 28 * HOUR, HOUR)
    assert sent == [utc("2027-03-13 14:00"), utc("2027-03-14 13:00")]
    assert len(mailoutbox) == 2


def test_a_skipped_local_time_is_sent_once(mailoutbox):
    start = utc("2027-03-14 05:00")
    make_schedule(start, time=time(2, 30), time_zone="America/New_York")
    assert sent_between(start, start + 5 * HOUR) == [utc("2027-03-14 07:30")]
    assert len(mailoutbox) == 1


def test_a_repeated_local_time_is_one_run_and_one_message(mailoutbox):
    start = utc("2027-11-07 07:00")
    make_schedule(start, time=time(1, 30), time_zone="America/Los_Angeles")
    assert sent_between(start, start + 5 * HOUR) == [utc("2027-11-07 08:30")]
    assert Run.objects.filter(job="report").count() == len(mailoutbox) == 1


def test_two_schedulers_for_seven_days_send_seven_reports(mailoutbox):
    start, jobs = utc("2027-01-04 08:00"), {job.name: job for job in JOBS}
    make_schedule(start)
    for day in range(7):
        now = start + day * DAY + HOUR
        for _ in ("report", "delivery"):
            for run_id in runs.plan(JOBS, now) + runs.plan(JOBS, now + timedelta(seconds=1)):
                runs.perform(jobs, run_id, now)
    assert Run.objects.filter(job="report").count() == len(mailoutbox) == 7


@pytest.mark.django_db(transaction=True)
def test_a_weekly_report_with_a_restart_every_day_goes_three_times_in_21_days(mailoutbox):
    start = utc("2027-01-05 12:00")
    make_schedule(start, frequency="weekly", weekday=3)
    for day in range(21):
        runs.plan(JOBS, start + day * DAY)  # these nudges are lost in the restart
        connection.close()
        work(start + day * DAY + HOUR)
    assert len(mailoutbox) == 3


def test_resuming_just_before_it_is_due_sends_one_message(mailoutbox):
    start = utc("2027-01-04 10:00")
    schedule = make_schedule(start)
    schedules.set_paused(schedule, True, "test", start)
    resumed = utc("2027-01-08 08:59")
    assert sent_between(start, resumed, 6 * HOUR) == []
    schedules.set_paused(schedule, False, "test", resumed)
    assert sent_between(resumed, resumed + HOUR, HOUR / 12) == [utc("2027-01-08 09:04")]
    assert len(mailoutbox) == 1


def test_reports_missed_in_an_outage_fold_into_one(mailoutbox):
    start = utc("2027-01-04 08:00")
    make_schedule(start)
    runs.plan(JOBS, start + 2 * HOUR)
    work(start + 5 * DAY)
    assert len(mailoutbox) == 1


def test_moving_the_time_back_sends_nothing_but_renaming_loses_nothing(mailoutbox):
    start = utc("2027-01-04 08:00")
    moved, renamed = make_schedule(start, time=time(18)), make_schedule(start)
    moved.time, renamed.name = time(8, 30), "Renamed"
    for schedule in (moved, renamed):
        schedules.save_schedule(schedule, [], "test", start + 2 * HOUR)
    work(start + 2 * HOUR)
    assert [email.subject.split(":")[0] for email in mailoutbox] == ["Renamed"]


def test_the_31st_falls_on_the_last_day_of_a_shorter_month():
    schedule = Schedule(frequency="monthly", day_of_month=31, time_zone="UTC")
    assert timing.next_report_due(schedule, utc("2028-02-01 00:00")) == utc("2028-02-29 09:00")


@given(
    st.sampled_from(["daily", "weekly", "monthly"]),
    st.sampled_from(["America/Santiago", "Australia/Lord_Howe", "Asia/Kathmandu", "Europe/Paris"]),
    st.times().map(lambda at: time(at.hour, at.minute)),
    st.integers(0, 24 * 365),
)
def test_the_promised_next_report_is_the_next_that_falls_due(frequency, zone, at, hours):
    now = utc("2027-01-01 00:00:01") + hours * HOUR
    schedule = Schedule(frequency=frequency, time_zone=zone, time=at, active_since=now)
    due_at = timing.next_report_due(schedule, now)
    assert timing.last_report_due(schedule, due_at - timedelta(seconds=1)) is None
    assert timing.last_report_due(schedule, due_at) == due_at
    assert (due_at.astimezone(ZoneInfo(zone)).hour - at.hour) % 24 in (0, 1)
