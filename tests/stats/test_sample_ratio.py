import numpy as np
import pytest

from experiments.stats.estimation.sample_ratio import Mismatch, chi_square_tail, find_mismatch


def test_an_empty_arm_is_an_alarm_unless_it_has_no_weight():
    counts = [[0, 5000, 5000]]
    assert find_mismatch(counts, [[1, 1, 1]]) == Mismatch(0, 0, pytest.approx(10_000 / 3))
    assert find_mismatch(counts, [[0, 50, 50]]) is None


def test_units_in_an_arm_of_no_weight_are_an_alarm():
    assert find_mismatch([[40, 500, 500]], [[0, 1, 1]]) == Mismatch(0, 40, 0)


def test_each_period_is_held_to_its_own_weights():
    assert find_mismatch([[500, 500], [100, 900], [0, 0]], [[1, 1], [1, 9], [1, 1]]) is None


def test_one_broken_day_is_named_though_the_totals_hide_it():
    counts = np.full((50, 2), 1000)
    counts[7, 1] = 700
    assert find_mismatch(counts, np.ones((50, 2)), looks=50) == Mismatch(1, 700, 850, period=7)


def test_many_starved_arms_raise_no_false_alarm():
    weights = [[1.0] + [0.002] * 99]
    samples = np.random.default_rng(0).multinomial(1200, np.divide(weights[0], 1.198), 500)
    assert sum(find_mismatch([counts], weights) is not None for counts in samples) <= 2


@pytest.mark.parametrize(
    ("statistic", "freedom"), [(10.828, 1), (13.816, 2), (16.266, 3), (27.877, 9), (148.23, 99)]
)
def test_the_tail_matches_the_published_tables(statistic, freedom):
    assert chi_square_tail(statistic, freedom) == pytest.approx(0.001, rel=1e-3)
