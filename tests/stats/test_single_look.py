import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from experiments.stats import Cells
from experiments.stats.results import Observed
from experiments.stats.summary.single_look import single_look


def look(units, conversions, **options):
    cells = Cells([units], [conversions], [conversions], [conversions])
    arms = [
        Observed(key=key, name=key, units=n, total=y, mean=y / n)
        for key, n, y in zip("abcde", units, conversions, strict=False)
    ]
    return single_look(cells, arms, np.random.default_rng(0), draws=200, **options)


def test_two_close_arms_get_the_p_value_of_a_chi_square_test():
    expected = stats.chi2_contingency([[5000, 45000], [5150, 44850]], correction=False).pvalue
    assert look([50_000] * 2, [5000, 5150]).arms[1].p_value == pytest.approx(expected, rel=0.03)


def test_more_arms_need_more_evidence():
    assert look([5000] * 2, [500, 570]).verdict.kind == "winner"
    assert look([5000] * 5, [500, 570, 500, 500, 500]).verdict.kind == "inconclusive"


def test_the_direction_of_the_metric_picks_the_verdict():
    assert look([5000] * 2, [500, 400]).verdict.kind == "keep_control"
    assert look([5000] * 2, [500, 400], higher_is_better=False).verdict.arm == "b"


def test_one_lucky_unit_is_no_winner():
    results = look([10_000, 1], [100, 1])
    assert (results.verdict.kind, results.arms[1].p_value) == ("inconclusive", None)


def test_equal_arms_give_a_winner_no_more_often_than_alpha_allows():
    runs = np.random.default_rng(8).binomial(2000, 0.05, (400, 4))
    winners = sum(look([2000] * 4, run).verdict.kind == "winner" for run in runs)
    assert winners <= stats.binom.ppf(0.999, len(runs), 0.025)


@settings(max_examples=80, derandomize=True, deadline=None)
@given(st.lists(st.integers(30, 90), min_size=2, max_size=5))
def test_intervals_p_values_and_the_verdict_agree(conversions):
    results = look([1000] * len(conversions), conversions)
    for arm in results.arms[1:]:
        low, high = arm.lift_interval
        assert arm.lift == arm.difference == pytest.approx(arm.mean - results.arms[0].mean)
        assert (arm.p_value < 0.05) == (low > 0 or high < 0)
    proved = any(arm.lift_interval[0] > 0 for arm in results.arms[1:])
    assert (results.verdict.kind == "winner") == proved
