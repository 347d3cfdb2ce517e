"""Ratios, history, the cap and segments, from raw rows to results."""

import math

import numpy as np
import pytest

from experiments.stats import Cells, compare
from experiments.stats.aggregates.segments import MOST_VALUES, OTHER, choose_splits
from tests.factories import make_metric, make_running
from tests.metrics.rows import enrol, named, observe, update

pytestmark = pytest.mark.django_db


def p_value(difference, outcomes):
    """Two-sided, with each arm's variance no less than that of all together."""
    pooled = np.var(outcomes, ddof=1)
    variance = sum(max(np.var(arm, ddof=1), pooled) / len(arm) for arm in outcomes)
    return math.erfc(abs(difference) / math.sqrt(2 * variance))


def test_a_ratio_agrees_with_the_delta_method_unit_by_unit():
    make_metric("revenue", kind="sum", event="purchase")
    make_metric("visits", kind="count", window_hours=48)
    make_metric("per-visit", kind="ratio", event="", numerator="revenue", denominator="visits")
    experiment = make_running(metric="per-visit")
    rng = np.random.default_rng(6)
    visits = rng.poisson([[2], [3]], (2, 300))
    revenue = visits * rng.uniform(5, 15, (2, 300)) * [[1], [1.04]]
    for arm in range(2):
        units = enrol(experiment, named(f"a{arm}", 300), arm)
        observe(units, values=revenue[arm].tolist())
        observe(units, 40, values=99)  # after the numerator's window
        observe(np.repeat(units, visits[arm]).tolist(), 40, "visits")
    arms = update(experiment, 50).results.arms

    ratios = revenue.sum(1, keepdims=True) / visits.sum(1, keepdims=True)
    linear = ratios + (revenue - ratios * visits) / visits.mean(1, keepdims=True)
    difference = ratios[1, 0] - ratios[0, 0]
    assert [arm.mean for arm in arms] == pytest.approx(ratios[:, 0])
    assert arms[1].difference == pytest.approx(difference)
    assert arms[1].p_value == pytest.approx(p_value(difference, linear))


def test_history_adjusts_outcomes_as_a_regression_on_units_would():
    make_metric(kind="sum")
    experiment = make_running()
    rng = np.random.default_rng(7)
    before = rng.normal(20, 2, (2, 400))
    after = 0.7 * before + rng.normal(6, 1.43, (2, 400)) + [[0], [0.2]]
    for arm in range(2):
        units = enrol(experiment, named(f"a{arm}", 400), arm)
        observe(units, -48, values=before[arm].tolist())
        observe(units[::2], -24 * 30, values=50)  # too old to be history
        observe(units, values=after[arm].tolist())
    results = update(experiment, 30).results

    design = np.column_stack([np.ones(800), np.repeat([0, 1], 400), before.ravel()])
    _, effect, slope = np.linalg.lstsq(design, after.ravel())[0]
    assert results.arms[1].difference == pytest.approx(effect)
    assert results.arms[1].p_value == pytest.approx(p_value(effect, after - slope * before))
    assert results.arms[1].mean == pytest.approx(after[1].mean())
    assert results.metric.variance_reduction == pytest.approx(0.49, abs=0.07)


@pytest.mark.parametrize(("cap", "verdict"), [(True, "winner"), (False, "collecting")])
def test_one_mistyped_value_changes_the_verdict_only_without_the_cap(cap, verdict):
    make_metric(kind="sum", cap_outliers=cap)
    experiment = make_running(method="prove", practical_difference=5)
    orders = np.random.default_rng(4).lognormal(3, 0.7, (2, 400)) * [[1], [1.6]]
    orders[0, 0] *= 1e6
    for arm in range(2):
        observe(enrol(experiment, named(f"a{arm}", 400), arm), values=orders[arm].tolist())
    results = update(experiment, 7 * 24).results
    assert results.verdict.kind == verdict
    assert results.metric.capped_units == cap
    assert results.arms[0].total == pytest.approx(orders[0].sum())


def test_segments_split_the_units_and_widen_their_intervals():
    experiment = make_running(segment_by=["paid"])
    for arm in range(2):
        for paid, converted in ((True, 10 + 30 * arm), (None, 10)):
            units = named(f"{paid}{arm}", 100)
            enrol(experiment, units, arm, attributes=paid and {"paid": paid, "plan": "pro"})
            observe(units[:converted])
            observe(units[5:50], -5)
    results = update(experiment, 30).results
    assert [(one.attribute, one.value) for one in results.segments] == [
        ("paid", "true"),
        ("paid", OTHER),
    ]
    paid, others = (one.arms[1] for one in results.segments)
    assert (paid.units, paid.total, paid.difference) == (100, 40, pytest.approx(0.3))
    assert (others.units, others.total, others.difference) == (100, 10, pytest.approx(0))
    cells = Cells([[100, 100]], *[[[10, 10]]] * 3)
    halved = compare(cells, results.arms, practical_difference=0.01, alpha=0.05 / 2)[1]
    assert others.lift_interval == pytest.approx(halved.lift_interval)


@pytest.mark.parametrize("name", ["price", "größe"])
@pytest.mark.parametrize(
    ("values", "units"),
    [
        ([2, 2.0, "2", 9.99, "9.99", 1e-7, [2], None], {"2": 3, "9.99": 2, "1e-07": 1, OTHER: 2}),
        ([1, 1.0, True, "true", 0, False], {"1": 2, "true": 2, "0": 1, "false": 1}),
        ([0.3, 0.1 + 0.2, "007", 7], {"0.3": 1, "0.30000000000000004": 1, "007": 1, "7": 1}),
        ([2**62, 2**62 + 1, "1e999"], {str(2**62): 1, str(2**62 + 1): 1, "1e999": 1}),
    ],
)
def test_each_number_makes_a_segment(name, values, units):
    experiment = make_running(segment_by=[name])
    for place, value in enumerate(values):
        for arm in range(2):
            enrol(experiment, [f"{place}-{arm}"], arm, attributes={name: value})
    segments = update(experiment, 30).results.segments
    assert {one.value: one.arms[0].units for one in segments if one.arms[0].units} == units


def test_segments_are_bounded_and_pass_over_ids_and_constants():
    sample = [
        {"email": f"{n}@example.com", "app": "shop", "city": f"c{n % 12}", "device": f"d{n % 2}"}
        for n in range(600)
    ]
    automatic = choose_splits(sample, [])
    assert [(split.attribute, len(split.values)) for split in automatic] == [
        ("city", MOST_VALUES),
        ("device", 2),
    ]
    (asked,) = choose_splits(sample, ["email", "absent"])
    assert len(asked.values) == MOST_VALUES
