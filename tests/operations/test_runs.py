from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.db import OperationalError, connection
from django.utils import timezone

from experiments.jobs import runs
from experiments.models import Run

pytestmark = pytest.mark.django_db
NOW = timezone.now()


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(seconds=0, monotonic=lambda: clock.seconds)
    clock.sleep = lambda seconds: setattr(clock, "seconds", clock.seconds + seconds)
    monkeypatch.setattr(runs, "time", clock)
    return clock


def perform(*jobs):
    run = Run.objects.create(job="job", subject=1, due_at=NOW, available_at=NOW)
    runs.perform({job.name: job for job in jobs}, run.pk, NOW)
    return Run.objects.get(pk=run.pk)


def test_a_job_that_no_code_knows_fails_once_and_says_so():
    run = perform()
    assert (run.state, run.attempts) == ("failed", 1)
    assert "no job named 'job'" in run.error
    assert not runs.plan([], NOW + timedelta(days=1))


def test_the_back_off_counts_from_the_end_of_a_slow_failure(clock, settings):
    def work(run, now):
        clock.sleep(300)
        raise runs.TryAgain("No reply.")

    run = perform(runs.Job("job", work))
    assert run.available_at == NOW + timedelta(seconds=300 + settings.MANYARM_TICK_SECONDS)


@pytest.mark.django_db(transaction=True)
def test_a_run_that_met_a_full_disk_is_free_as_soon_as_there_is_space(clock):
    full_until = []

    def disk(execute, *query):
        if full_until and clock.seconds < full_until[0]:
            raise OperationalError("database or disk is full")
        return execute(*query)

    def work(run, now):
        full_until.append(10)
        run.save()

    with connection.execute_wrapper(disk):
        run = perform(runs.Job("job", work))
    assert (run.state, clock.seconds) == ("waiting", 10)
