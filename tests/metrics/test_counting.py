"""Which observations count, and for whom."""

import json

import numpy as np
import pytest

from experiments.design import lifecycle
from tests.factories import ACTOR, make_metric, make_running
from tests.metrics.rows import at, cells_at, enrol, figures, fill, link, named, observe, update

pytestmark = pytest.mark.django_db


def test_linked_ids_are_one_unit_in_its_first_arm():
    experiment = make_running()
    enrol(experiment, ["anonymous"], 1, hours=1)
    enrol(experiment, ["member"], 0, hours=2)
    link("anonymous", "member")
    observe(["member", "anonymous"], 3)
    assert figures(update(experiment, 30)) == [(0, 0), (1, 1)]


def test_only_the_enrolled_count_when_every_visitor_converts():
    experiment = make_running(traffic=0.1)
    visitors = named("visitor", 2000)
    enrol(experiment, visitors[::20], 0)
    enrol(experiment, visitors[10::20], 1)
    observe(visitors)
    snapshot = update(experiment, 30)
    assert figures(snapshot) == [(100, 100), (100, 100)]
    assert snapshot.results.health == ()


def test_a_tester_changes_nothing():
    experiment = make_running(testers=[{"unit": "qa", "arm": "green"}])
    fill(experiment, [3, 4], units=10)
    observe(2 * enrol(experiment, ["qa"], 1))
    assert figures(update(experiment, 30)) == [(10, 3), (10, 4)]


@pytest.mark.parametrize(("kind", "total"), [("conversion", 1), ("sum", 60), ("count", 3)])
def test_three_purchases_by_one_unit(kind, total):
    make_metric(kind=kind)
    experiment = make_running()
    observe(3 * enrol(experiment, ["a"], 0), values=[10, 20, 30])
    assert figures(update(experiment, 30))[0] == (1, total)


def test_only_events_dated_inside_the_window_count_however_late_they_arrive():
    experiment = make_running()
    enrol(experiment, ["before", "at once", "after", "late"], 0, hours=1)
    observe(["before"], 0.99)
    observe(["at once"], 1)
    observe(["after"], 25)
    assert figures(update(experiment, 30))[0] == (4, 1)
    observe(["late"], 24.9)
    assert figures(update(experiment, 78))[0] == (4, 2)


def test_a_retention_window_opens_after_its_delay():
    make_metric(delay_hours=7 * 24)
    experiment = make_running()
    enrol(experiment, ["early", "retained"], 0, hours=0)
    observe(["early"], 6 * 24)
    observe(["retained"], 7.5 * 24)
    assert figures(update(experiment, 7 * 24))[0] == (2, 0)
    assert figures(update(experiment, 9 * 24))[0] == (2, 1)


def test_an_arm_that_merely_converts_sooner_does_not_win():
    make_metric(window_hours=7 * 24)
    experiment = make_running(method="prove", min_days=1)
    for day in range(10):
        period = experiment.period.number
        for arm, delay in enumerate([5 * 24, 0]):
            count = 10 * round(40 * experiment.period.weights[arm])
            units = enrol(experiment, named(f"{day}-{arm}", count), arm, 24 * day + 1, period)
            observe(units[::10], 24 * day + 1 + delay)
        results = update(experiment, 24 * day + 24).results
        assert results.verdict.kind != "winner"
    assert results.arms[1].mean > 1.5 * results.arms[0].mean
    assert results.arms[1].difference == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("kind", ["conversion", "sum", "ratio"])
@pytest.mark.parametrize("value", [None, 1])
def test_empty_arms_and_constant_metrics_give_valid_json_and_no_winner(kind, value):
    parts = {"numerator": make_metric("top", event="purchase").key, "denominator": "top"}
    make_metric(kind=kind, **(parts if kind == "ratio" else {}))
    arms = [{"key": "none", "share": 1}, {"key": "one", "share": 1}, {"key": "many", "share": 500}]
    experiment = make_running(arms=arms, method="fixed")
    units = enrol(experiment, ["single"], 1) + enrol(experiment, named("many", 500), 2)
    if value:
        observe(units, values=value)
        observe(units, -5, values=7)
    snapshot = update(experiment, 24 * 10)
    json.dumps([snapshot.results_json, snapshot.means, snapshot.new_weights], allow_nan=False)
    assert snapshot.results.verdict.kind == "collecting"
    assert snapshot.results.metric.variance_reduction == 0
    assert [arm.units for arm in snapshot.results.arms] == [0, 1, 500]


def test_values_near_a_billion_give_the_same_differences_as_small_ones():
    values = np.random.default_rng(15).integers(1, 9, (2, 300)) + np.array([[0], [1]])
    found = []
    for level in (0, 1e9):
        key = f"level{level:.0f}"
        make_metric(key, kind="sum")
        experiment = make_running(key, metric=key)
        for arm in range(2):
            units = enrol(experiment, named(f"a{arm}", 300), arm)
            observe(units, event=key, values=(values[arm] + level).tolist())
            enrol(experiment, named(f"open{arm}", 5), arm, 29)
        found.append(update(experiment, 30).results.arms[1])
    assert found[1].difference == pytest.approx(values[1].mean() - values[0].mean(), rel=1e-9)
    assert found[1].difference == pytest.approx(found[0].difference, rel=1e-9)
    assert found[1].p_value == pytest.approx(found[0].p_value, rel=1e-6)
    assert found[1].total == values[1].sum() + 300e9


def test_an_observation_in_a_pool_belongs_to_the_latest_exposure():
    make_metric(kind="sum", window_hours=48)
    experiment = make_running(members=["x", "y"])
    enrol(experiment, ["x"], 0, 1, round=1)
    enrol(experiment, ["y"], 1, 1, round=1)
    observe(["x", "y"], 5, values=[10, -4])
    update(experiment, 24)
    assert experiment.period.number == 2
    enrol(experiment, ["x"], 1, 25, period=2, round=2)
    observe(["x", "y"], 30, values=[7, -1])
    closed, _ = cells_at(experiment, at(40))
    snapshot = update(experiment, 40)
    assert figures(snapshot) == [(1, 10), (2, 2)]
    assert closed.count.tolist() == [[1, 0], [0, 0]]


def test_windows_cut_short_by_retirement_are_shown_but_not_compared():
    experiment = make_running(arms=["control", "green", "blue"], method="fixed")
    fill(experiment, [20, 20, 40], units=100, hours=1)
    fill(experiment, [20, 20, 0], units=100, hours=30)
    lifecycle.retire(experiment.pk, "blue", "", ACTOR, at(31))
    blue = update(experiment, 60).results.arms[2]
    assert (blue.units, blue.total, blue.retired, blue.weight) == (200, 40, True, 0)
    assert blue.difference == pytest.approx(0.2)
