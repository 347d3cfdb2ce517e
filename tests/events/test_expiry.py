import pytest

from experiments.design import lifecycle
from experiments.events import expiry
from experiments.jobs import runs
from experiments.models import Assignment, Metric, Observation, Run
from experiments.results.latest import current_results
from experiments.tasks import JOBS
from tests.factories import ACTOR, make_draft, make_running
from tests.metrics.rows import at, enrol, figures, fill, link, observe, update, us

DAY = 24


def finished(key="old", final_figures=True):
    experiment = make_running(key)
    Metric.objects.update(window_hours=6)  # so that it is no slow one, to be followed up
    fill(experiment, [10, 20])
    lifecycle.ship(experiment.pk, "green", ACTOR, at(2 * DAY))
    if final_figures:
        update(experiment, 2 * DAY)
    return experiment


def test_a_finished_experiment_loses_its_rows_and_keeps_its_results(db, monkeypatch):
    monkeypatch.setattr(expiry, "ROWS_AT_ONCE", 7)
    experiment = finished()
    before = current_results(experiment)
    observe(["recent"], 20 * DAY)
    for _ in range(2):
        expiry.expire(30, at(40 * DAY))
    assert not Assignment.objects.exists()
    assert [row.unit for row in Observation.objects.all()] == ["recent"]
    assert update(experiment, 41 * DAY) is None
    assert current_results(experiment) == before
    assert experiment.activities.filter(kind="expired").count() == 1


def test_rows_stay_whole_until_the_period_has_passed_since_the_end(db):
    finished()
    expiry.expire(30, at(31 * DAY + 12))
    assert (Assignment.objects.count(), Observation.objects.count()) == (400, 30)


def test_rows_stay_until_the_final_figures_are_taken(db):
    experiment = finished(final_figures=False)
    expiry.expire(30, at(90 * DAY))
    assert figures(update(experiment, 90 * DAY)) == [(200, 10), (200, 20)]


def test_a_live_experiment_keeps_its_outcomes_and_its_units_history(db):
    experiment = make_running()
    control, _ = fill(experiment, [10, 20])
    observe(control[:5], -27 * DAY)
    observe(control[:3], 5, event="measured later")
    observe(control[:4], -29 * DAY)
    expiry.expire(30, at(200 * DAY))
    assert Observation.objects.count() == 30 + 5 + 3
    assert figures(update(experiment, 200 * DAY)) == [(200, 10), (200, 20)]


def test_an_experiment_that_never_ends_holds_only_its_own_peoples_rows(db):
    experiment = make_running()
    control, _ = fill(experiment, [10, 20])
    link(control[-1], "signed in")
    link("stranger", "known stranger")
    observe(["signed in", "stranger", "known stranger", "outsider"], 2)
    observe(["newcomer"], 180 * DAY)
    expiry.expire(30, at(200 * DAY))
    others = Observation.objects.exclude(unit__startswith="h1a").order_by("unit")
    assert [row.unit for row in others] == ["newcomer", "signed in"]
    assert figures(update(experiment, 200 * DAY)) == [(200, 11), (200, 20)]


@pytest.mark.parametrize(("randomise_by", "day"), [("", 40), ("company", -10)])
def test_the_history_of_someone_who_may_yet_be_enrolled_stays(db, randomise_by, day):
    make_running(randomise_by=randomise_by)
    for one in (-29, -10, 10, 40):
        observe(["newcomer"], one * DAY)
    expiry.expire(7, at(60 * DAY))
    assert Observation.objects.get().occurred_us == us(day * DAY)


def test_exposures_imported_from_before_the_start_keep_their_history_too(db):
    enrol(make_running(), ["early"], 0, hours=-50 * DAY)
    observe(["early"], -77 * DAY)
    observe(["early"], -79 * DAY)
    expiry.expire(30, at(DAY))
    assert Observation.objects.get().occurred_us == us(-77 * DAY)


def test_the_job_runs_once_a_day_and_deletes_nothing_unless_asked(db, settings):
    def tick(hours):
        for run_id in runs.plan([JOBS["retention"]], at(hours)):
            runs.perform(JOBS, run_id, at(hours))

    make_draft()
    observe(["ada"])
    tick(400 * DAY)
    settings.MANYARM_RETENTION_DAYS = 30
    tick(400 * DAY + 1)
    assert Observation.objects.exists()
    tick(401 * DAY)
    assert not Observation.objects.exists()
    assert [run.state for run in Run.objects.all()] == ["done", "done"]
