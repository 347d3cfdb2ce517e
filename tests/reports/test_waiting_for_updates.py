"""A report that is planned together with an update, as after downtime."""

from datetime import UTC, datetime, timedelta

import pytest

from experiments.jobs import runs
from experiments.models import Run
from experiments.reports.jobs import JOBS
from tests.reports.helpers import make_schedule

NIGHT = datetime(2027, 1, 5, 3, tzinfo=UTC)
BACK = NIGHT + timedelta(hours=9)
MINUTE = timedelta(minutes=1)


def work(now):
    """Two ticks: one for the report, and one for its delivery."""
    for _ in range(2):
        for run_id in runs.plan(JOBS, now):
            runs.perform({job.name: job for job in JOBS}, run_id, now)


@pytest.fixture
def update(db):
    """In another worker's hands."""
    make_schedule(NIGHT)
    held = {"state": "running", "available_at": BACK + timedelta(days=1)}
    Run.objects.create(job=runs.UPDATE, subject=1, due_at=NIGHT, **held)
    return Run.objects.filter(job=runs.UPDATE)


@pytest.mark.parametrize("outcome", [{"state": "done"}, {"state": "waiting", "error": "It broke."}])
def test_the_report_waits_for_the_updates_first_attempt(update, mailoutbox, outcome):
    work(BACK)
    assert mailoutbox == []
    update.update(**outcome)
    work(BACK + MINUTE)
    assert len(mailoutbox) == 1


def test_an_update_that_is_stuck_holds_it_for_half_an_hour(update, mailoutbox):
    done = {"state": "done", "available_at": BACK, "finished_at": BACK}
    Run.objects.create(job="retention", subject=0, due_at=NIGHT, **done)  # as on every night
    work(BACK + 29 * MINUTE)
    assert mailoutbox == []
    work(BACK + 30 * MINUTE)
    assert len(mailoutbox) == 1
