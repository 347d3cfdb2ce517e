import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from experiments.stats import estimate
from experiments.stats.aggregates.moments import COUNT, Moments, X
from experiments.stats.aggregates.outcomes import (
    HISTORY_STEP,
    automatic_cap,
    capped,
    history_cap,
    mean_outcomes,
    plain_figures,
    ratio_outcomes,
)

values = st.lists(st.integers(-(10**9), 10**9) | st.integers(0, 4), min_size=1, max_size=30)


@given(values, values)
def test_subtracting_units_leaves_exactly_the_others(kept, removed):
    everyone = Moments.of_units(kept + removed, arm=0)
    rest = Moments.combine([everyone, -Moments.of_units(removed, arm=0)])
    assert plain_figures(rest, 1)[0][:2] == (len(kept), sum(kept))
    assert (rest.sums[COUNT] > 0).all()


@given(values, st.integers(0, 30))
def test_capping_sums_equals_capping_each_unit(y, power):
    y, x, cap = np.array(y, float), np.arange(len(y)), 2.0**power
    moments, changed = capped(Moments.of_units(y, x, arm=0), cap)
    held = y.clip(-cap, cap)
    expected = [held.sum(), x.sum(), held @ held, x @ x, held @ x, len(y)]
    assert moments.about(0.0).sum(axis=1) == pytest.approx(expected)
    assert changed == (held != y).sum()


@pytest.mark.parametrize("orders", [300, 3_000, 30_000])
def test_the_cap_holds_a_mistyped_value_and_hardly_touches_ordinary_ones(orders):
    y = np.random.default_rng(orders).lognormal(3, 1, orders)
    cap = automatic_cap(Moments.of_units([*y, y[0] * 1e6], arm=0))
    assert y.clip(max=cap).sum() > 0.99 * y.sum()
    assert cap < 4 * y.max()


def test_no_units_have_no_cap():
    assert automatic_cap(Moments.of_units([], arm=0)) is None


def test_unrelated_history_changes_nothing():
    y, x = np.random.default_rng(3).normal(10, 1, (2, 2000))
    arm = np.arange(2000) % 2
    unrelated = mean_outcomes(Moments.of_units(y, x, arm=arm), (1, 2))
    absent = mean_outcomes(Moments.of_units(y, arm=arm), (1, 2))
    assert unrelated.variance_reduction == absent.variance_reduction == 0
    assert unrelated.cells.total == pytest.approx(absent.cells.total)
    assert unrelated.cells.total_squares == pytest.approx(absent.cells.total_squares)


def test_a_mistyped_value_in_history_does_not_undo_the_adjustment():
    x, noise = np.random.default_rng(5).normal(10, 1, (2, 2000))
    y = x + noise
    x[0] *= 1e6
    moments = Moments.of_units(y, x, arm=0, x_step=HISTORY_STEP)
    moments, changed = capped(moments, history_cap(moments), X)
    assert changed == 1
    assert mean_outcomes(moments, (1, 1)).variance_reduction == pytest.approx(0.5, abs=0.05)


def test_one_unit_with_both_a_history_and_an_outcome_is_no_correlation():
    rare = np.arange(1000) == 0
    assert mean_outcomes(Moments.of_units(rare, rare, arm=0), (1, 1)).variance_reduction == 0


def test_equal_arms_have_equal_ratios_when_weights_and_both_parts_drift():
    period = np.repeat([0, 0, 1, 1], [500, 500, 100, 900])
    arm = np.repeat([0, 1, 0, 1], [500, 500, 100, 900])
    x = np.where(period, 6.0, 2.0) + np.arange(2000) % 2
    y = x * np.where(period, 30, 10)
    moments = Moments.of_units(y, x, arm=arm, period=period)
    pooled = [mean for _, _, mean in plain_figures(moments, 2, ratio=True)]
    difference = estimate(ratio_outcomes(moments, (2, 2)).cells).difference[1]
    assert pooled[1] - pooled[0] > 9
    assert abs(difference) < 0.2
