from functools import partial

import numpy as np
import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from experiments.design import editing, lifecycle
from experiments.models import Activity, Snapshot, Tally
from experiments.results import updates
from experiments.results.analysis import analyse
from experiments.results.latest import current_results
from experiments.stats import review, sample_size
from tests import factories
from tests.factories import ACTOR, make_draft, make_metric
from tests.metrics.rows import at, cells_at, figures, fill, observe, update

pytestmark = pytest.mark.django_db
WEEK = 7 * 24
make_running = partial(factories.make_running, practical_difference=0.05)


def test_before_any_update_results_are_empty():
    draft = make_draft()
    assert update(draft, 1) is None
    for experiment in (draft, make_running("other")):
        results = current_results(experiment)
        assert results.verdict.kind == "collecting"
        assert [(arm.units, arm.mean, arm.weight) for arm in results.arms] == [(0, None, 0.5)] * 2


def test_traffic_moves_to_the_better_arm_and_the_snapshot_reproduces_it():
    experiment = make_running()
    fill(experiment, [20, 30])
    closed, early = cells_at(experiment, at(30))
    times = analyse(experiment, at(30)).review.look.changes.times
    update(experiment, 30)
    snapshot = Snapshot.objects.get()
    assert experiment.status == "running"
    assert snapshot.old_weights == [0.5, 0.5]
    assert experiment.period.weights == snapshot.new_weights
    assert snapshot.new_weights[1] > 0.55
    assert current_results(experiment) == snapshot.results
    rng = np.random.default_rng(snapshot.seed)
    again = review(experiment.plan([]), closed, snapshot.days, rng, early=early, times=times)
    assert again.weights.tolist() == snapshot.new_weights


def test_a_stop_ships_the_arm_and_freezes_the_results():
    experiment = make_running()
    control, _ = fill(experiment, [20, 80])
    snapshot = update(experiment, WEEK)
    assert (snapshot.verdict, snapshot.needs_decision) == ("winner", False)
    assert (experiment.status, experiment.chosen_arm.key) == ("concluded", "green")
    assert not Tally.objects.exists()
    observe(control)
    assert update(experiment, WEEK + 24) is None
    assert current_results(experiment) == snapshot.results


def test_ask_first_leaves_the_decision_to_a_person():
    experiment = make_running(ask_first=True)
    fill(experiment, [20, 80])
    snapshot = update(experiment, WEEK)
    assert (snapshot.verdict, snapshot.needs_decision) == ("winner", True)
    assert experiment.status == "running"


def test_a_stop_by_hand_gets_one_last_update_as_of_that_moment():
    experiment = make_running()
    control, _ = fill(experiment, [2, 3], units=20)
    lifecycle.roll_back(experiment.pk, ACTOR, at(5))
    observe(control, 6)
    snapshot = update(experiment, 7)
    assert (snapshot.taken_at, figures(snapshot)) == (at(5), [(20, 2), (20, 3)])
    assert snapshot.verdict_text == "Stopped before a verdict was reached."
    assert update(experiment, 8) is None


@pytest.mark.parametrize(
    ("action", "status"), [(lifecycle.pause, "paused"), (lifecycle.close_enrolment, "concluded")]
)
def test_without_enrolment_weights_stay_and_only_a_closed_experiment_concludes(action, status):
    experiment = make_running()
    fill(experiment, [20, 80])
    action(experiment.pk, ACTOR, at(WEEK))
    snapshot = update(experiment, WEEK + 1)
    assert (snapshot.verdict, snapshot.new_weights) == ("winner", [0.5, 0.5])
    assert (experiment.status, experiment.period.number) == (status, 1)


def test_a_failure_leaves_nothing_behind(monkeypatch):
    experiment = make_running()
    fill(experiment, [20, 80])
    monkeypatch.setattr(lifecycle, "conclude", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        update(experiment, WEEK)
    assert not Snapshot.objects.exists()
    assert not Activity.objects.filter(kind="updated").exists()


def test_a_pause_during_the_update_is_respected(monkeypatch):
    experiment = make_running()
    fill(experiment, [20, 80])
    analyse = updates.analyse

    def interrupted(*arguments):
        monkeypatch.undo()
        lifecycle.pause(experiment.pk, ACTOR, at(WEEK))
        return analyse(*arguments)

    monkeypatch.setattr(updates, "analyse", interrupted)
    update(experiment, WEEK)
    assert (experiment.status, experiment.snapshots.count()) == ("paused", 1)


def test_an_overtaken_update_changes_nothing():
    experiment = make_running()
    update(experiment, 30)
    assert update(experiment, 29) is None


def test_a_fixed_test_sets_its_size_once():
    experiment = make_running(method="fixed", practical_difference=0.01)
    fill(experiment, [5, 5], hours=1)
    update(experiment, 30)
    assert experiment.required_units is None
    fill(experiment, [75, 75], hours=31)
    update(experiment, 60)
    assert experiment.required_units == pytest.approx(sample_size(0.01, 0.4), rel=0.003)
    size = experiment.required_units
    fill(experiment, [0, 0], hours=61)
    update(experiment, 90)
    assert (experiment.required_units, experiment.period.number) == (size, 1)


def test_an_added_arm_gets_its_minimum_days_not_counting_a_pause():
    experiment = make_running(ask_first=True)
    fill(experiment, [20, 80])
    editing.add_arm(experiment.pk, {"key": "blue"}, ACTOR, at(WEEK))
    fill(experiment, [20, 80, 20], hours=WEEK + 1, period=2)
    lifecycle.pause(experiment.pk, ACTOR, at(WEEK + 25))
    lifecycle.resume(experiment.pk, ACTOR, at(WEEK + 73))
    assert update(experiment, 2 * WEEK + 47).verdict == "collecting"
    assert update(experiment, 2 * WEEK + 48).verdict == "winner"


def guarded(tolerance=0.05, **values):
    make_metric("crash", higher_is_better=False)
    return make_running(guardrails=[{"metric": "crash", "tolerance": tolerance}], **values)


def test_an_arm_that_wins_but_does_harm_is_retired():
    experiment = guarded(arms=["control", "green", "blue"])
    control, green, blue = fill(experiment, [20, 80, 20])
    observe(control[:10] + green[:90] + blue[:10], event="crash")
    snapshot = update(experiment, 30)
    retired = experiment.arms.exclude(retired_at=None).get()
    assert retired.key == "green"
    assert "Crash" in retired.retired_reason
    assert experiment.period.weights[1] == 0
    assert snapshot.results.guardrails[0].harmed == ("green",)
    assert [arm.retired for arm in snapshot.results.arms] == [False, True, False]


def test_harm_retires_an_arm_after_enrolment_has_closed():
    experiment = guarded()
    control, green = fill(experiment, [20, 80])
    observe(control[:10] + green[:90], event="crash")
    lifecycle.close_enrolment(experiment.pk, ACTOR, at(5))
    assert update(experiment, 30).verdict == "keep_control"
    assert experiment.period.weights == [1, 0]


def test_a_verdict_waits_for_its_guardrails_and_then_for_a_person():
    experiment = guarded(tolerance=0.005, max_days=10)
    control, green = fill(experiment, [20, 80])
    observe(control[:20] + green[:20], event="crash")
    snapshot = update(experiment, WEEK)
    assert snapshot.results.waiting
    assert snapshot.new_weights[0] >= 0.2
    snapshot = update(experiment, 240)
    assert snapshot.results.undecided
    assert snapshot.needs_decision
    assert experiment.status == "running"


def test_a_secondary_metric_is_shown_and_decides_nothing():
    make_metric("refund", higher_is_better=False)
    experiment = make_running(secondary_metrics=["refund"])
    _, green = fill(experiment, [20, 80])
    observe(green[:100], event="refund")
    results = update(experiment, WEEK).results
    assert results.verdict.arm == "green"
    assert results.secondary[0].arms[1].difference == pytest.approx(0.5)


def test_an_update_does_not_load_the_packed_sums_of_the_last_snapshot():
    experiment = make_running()
    update(experiment, 1)
    with CaptureQueriesContext(connection) as queries:
        updates.update_experiment(experiment.pk, at(2))
    reads = [query["sql"] for query in queries if query["sql"].startswith("SELECT")]
    assert any('"results_json"' in sql for sql in reads)
    assert not any('"cells"' in sql for sql in reads)
