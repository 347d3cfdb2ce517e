import csv
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from experiments.design.sizing.baselines import estimate_baseline
from experiments.results import display
from experiments.results.rulings import rule_on_values
from experiments.stats import estimate
from experiments.stats.aggregates import details, histograms
from experiments.stats.aggregates.details import ListedUnits, Lists, unit_keys
from experiments.stats.aggregates.moments import SEGMENT, Moments
from experiments.stats.aggregates.quantiles import quantile_outcomes
from experiments.stats.results import ArmComparison
from tests.admin.people import url, words
from tests.factories import ACTOR, make_metric, make_running
from tests.metrics.kinds.units import bootstrap_error, enrol_arm, send, shown_error
from tests.metrics.rows import at, enrol, update
from tests.transfer.importing import exported

pytestmark = pytest.mark.django_db
P95 = {"kind": "quantile", "event": "load", "quantile": 0.95, "higher_is_better": False}


def latencies(rng, units, typical=600, spread=0.6, each=4):
    """A list for each unit. Most of the variance is the unit's own."""
    return [
        typical * np.exp(spread * (0.9 * own + 0.436 * rng.standard_normal(rng.poisson(each))))
        for own in rng.standard_normal(units)
    ]


def load(experiment, arm, lists, hours=1, **fields):
    units = enrol_arm(experiment, arm, len(lists), hours, **fields)
    own = zip(units, lists, strict=True)
    send((unit, "load", hours + 0.5, float(value)) for unit, values in own for value in values)


def p95(lists):
    return np.quantile(np.concatenate(lists), 0.95)


def histogram_of(lists, arm, period=0):
    same = np.ones(len(lists))
    keys = unit_keys(period=period * same, arm=arm * same, window=same, day=same, context=0 * same)
    return histograms.histograms(ListedUnits(keys, [], same, Lists.of(lists)))


def fitted(cells):
    """`cells` maps (period, arm) to units' lists."""
    units, parts = np.zeros((1 + max(period for period, _ in cells), 2)), []
    for (period, arm), lists in cells.items():
        units[period, arm] = len(lists)
        parts.append(histogram_of(lists, arm, period))
    moments = Moments.combine(parts)
    by_cell = moments.where(moments.keys[SEGMENT] == details.by_cell(0))
    fit = estimate(quantile_outcomes(units, by_cell, 0.95).cells)
    return fit.difference[1], fit.covariance[1, 1] ** 0.5


def test_a_faster_mean_does_not_ship_a_slower_tail(manager):
    make_metric("mean", kind="ratio", event="", higher_is_better=False, **_mean_parts())
    make_metric("p95", **P95)
    guarded = make_running(
        metric="mean",
        practical_difference=20,
        min_days=0,
        guardrails=[{"metric": "p95", "tolerance": 100}],
    )
    alone = make_running("alone", metric="mean", practical_difference=20, min_days=0)
    by_tail = make_running("tail", metric="p95", practical_difference=100, min_days=0)
    rng = np.random.default_rng(1)
    slow = rng.random((1500, 1)) < 0.1  # Green is faster, but for the units with an old phone
    faster, slower = rng.uniform(300, 900, (1500, 2)), rng.uniform(1950, 2500, (1500, 2))
    arms = rng.uniform(300, 1800, (1500, 2)), np.where(slow, slower, faster)
    for arm, lists in enumerate(arms):
        load(guarded, arm, lists)
        for experiment in (alone, by_tail):
            enrol_arm(experiment, arm, len(lists))

    assert update(alone, 30).results.verdict.arm == "green"
    (guardrail,) = update(guarded, 30).results.guardrails
    assert [arm.mean for arm in guardrail.arms] == pytest.approx([1725, 2225], rel=0.06)
    assert guardrail.harmed == ("green",)
    results = update(by_tail, 30).results
    assert (results.verdict.kind, results.verdict.arm) == ("keep_control", "control")
    page = words(manager.get(url("experiment_results", by_tail.pk)))
    assert f"{len(np.concatenate(arms[0])):,} values" in page
    assert "Gain over an even split" not in page


def _mean_parts():
    make_metric("time", kind="sum", event="load")
    make_metric("loads", kind="count", event="load")
    return {"numerator": "time", "denominator": "loads"}


def test_figures_agree_with_a_bootstrap_by_unit():
    make_metric("p95", **P95)
    experiment, rng = make_running(metric="p95"), np.random.default_rng(2)
    arms = latencies(rng, 1500, each=6), latencies(rng, 1500, 560, each=6)
    for arm, lists in enumerate(arms):
        load(experiment, arm, lists)
    control, green = update(experiment, 30).results.arms
    assert [control.mean, green.mean] == pytest.approx(list(map(p95, arms)), rel=3e-4)
    error = bootstrap_error(arms, p95)
    assert green.difference == pytest.approx(p95(arms[1]) - p95(arms[0]), abs=error / 5)
    assert shown_error(green) == pytest.approx(error, rel=0.2)
    each_alone = [[[value] for value in np.concatenate(lists)] for lists in arms]
    assert bootstrap_error(each_alone, p95, draws=20) < 0.7 * error


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(st.integers(-4000, 4000) | st.floats(-1e12, 1e12), min_size=1, max_size=40),
    st.sampled_from([0.01, 0.5, 0.95]),
)
def test_the_plain_quantile_is_numpys(values, share):
    moments = histogram_of([values], 0)
    fine = moments.where(moments.keys[SEGMENT] == details.by_arm(0))
    found, none = histograms.plain_quantiles(fine, 2, share)
    nearest = [abs(np.quantile(values, share, method=end)) for end in ("lower", "higher")]
    error = 1e-9 if all(isinstance(one, int) for one in values) else 5e-4
    assert found == pytest.approx(np.quantile(values, share), abs=error * max(nearest) + 1e-300)
    assert none is None


def test_a_slow_day_is_not_blamed_on_the_arm_that_had_its_traffic():
    rng = np.random.default_rng(3)
    sizes = {(0, 0): 2000, (0, 1): 2000, (1, 0): 400, (1, 1): 3600}
    cells = {key: latencies(rng, units, 600 + 400 * key[0]) for key, units in sizes.items()}
    difference, error = fitted(cells)
    assert p95(cells[0, 1] + cells[1, 1]) - p95(cells[0, 0] + cells[1, 0]) > 4 * error
    assert abs(difference) < 2 * error


@pytest.mark.parametrize(("low", "high"), [(3, 4), (200, 2000), (0, 1)])
def test_a_quantile_that_jumps_a_gap_by_chance_is_no_finding(low, high):
    arms = [[[high]] * slow + [[low]] * (2000 - slow) for slow in (95, 105)]
    difference, error = fitted({(0, 0): arms[0], (0, 1): arms[1]})
    assert difference == pytest.approx(high - low)
    assert difference < error


def test_a_quantile_that_is_tied_in_both_arms_is_known_to_be_equal():
    arms = [[[4]] * slow + [[3]] * (2000 - slow) for slow in (400, 600)]
    difference, error = fitted({(0, 0): arms[0], (0, 1): arms[1]})
    assert difference == pytest.approx(0, abs=1e-9)
    assert 0 < error < 0.01


def test_one_bot_does_not_set_the_lift_and_a_ruling_takes_it_out_of_the_plain_figure():
    make_metric("p95", **P95)
    experiment, rng = make_running(metric="p95"), np.random.default_rng(4)
    lists = latencies(rng, 600)
    load(experiment, 0, lists)
    load(experiment, 1, [*lists, [30_000] * 3000])
    control, green = update(experiment, 30).results.arms
    assert green.mean == 30_000
    assert abs(green.difference) < shown_error(green)
    rule_on_values(experiment.pk, "p95", "bots", 1024, "A crawler", ACTOR, at(31))
    control, green = update(experiment, 32).results.arms
    assert (green.mean, green.units, green.difference) == (control.mean, 600, pytest.approx(0))


def test_segments_exports_and_baselines_read_the_same_values():
    metric = make_metric(
        "p95", **P95, filters=[{"attribute": "value", "operator": "lt", "value": 9e4}]
    )
    experiment = make_running(metric="p95", segment_by=["device"])
    rng, lists = np.random.default_rng(5), {}
    for hours, device, typical in [(1, "phone", 900), (20, "desktop", 300)]:
        for arm in (0, 1):
            slower = 2 if (device, arm) == ("phone", 1) else 1
            lists[device, arm] = own = latencies(rng, 240, typical * slower)
            load(experiment, arm, own, hours, attributes={"device": device})
    enrol(experiment, ["idle"], 0)
    send([("idle", "load", 2, None), ("idle", "load", 2, 1e6), ("idle", "load", 40, 5.0)])
    results = update(experiment, 50).results

    desktop, phone = results.segments[:2]
    assert phone.arms[1].mean == pytest.approx(p95(lists["phone", 1]), rel=0.005)
    assert phone.arms[1].lift_interval[0] > 0 > desktop.arms[1].lift_interval[0]
    rows = list(csv.DictReader(io.StringIO(exported(experiment, "outcomes").decode("utf-8-sig"))))
    values = [list(map(float, row["values"].split())) for row in rows if row["arm"] == "control"]
    assert (len(values), sum(map(len, values))) == (481, results.arms[0].total)
    assert results.arms[0].mean == pytest.approx(p95(values), rel=3e-4)
    baseline = estimate_baseline(metric, at(50))
    everyone = [one for own in lists.values() for one in own]
    assert baseline.mean == pytest.approx(p95(everyone), rel=0.01)
    error = bootstrap_error([everyone, everyone], p95, draws=50) / 2**0.5
    assert baseline.sd / len(everyone) ** 0.5 == pytest.approx(error, rel=0.35)


def test_a_lift_that_is_only_a_rounding_error_reads_as_zero():
    arm = ArmComparison(key="b", name="b", lift=-4e-18, lift_interval=(-0.01, 0.01))
    assert display.lift(arm) == "0"
