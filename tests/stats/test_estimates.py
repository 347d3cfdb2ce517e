import numpy as np
import pytest
from scipy import stats
from statsmodels.regression.linear_model import WLS

from experiments.stats import Cells, compare, estimate
from tests.stats.made_up import at_rates, conversions, from_values, look, observed


@pytest.mark.parametrize("seed", range(8))
def test_the_estimate_is_least_squares_on_units_with_a_level_for_each_period(seed):
    rng = np.random.default_rng(seed)
    periods, arms = rng.integers(1, 6), rng.integers(2, 6)
    count = rng.integers(2, 40, (periods, arms))
    count[1:] *= rng.random((periods - 1, arms)) > 0.3
    count[:, 0] += 1
    values = [
        [rng.lognormal(period / 3, 0.5 + arm / 5, n) for arm, n in enumerate(row)]
        for period, row in enumerate(count)
    ]
    outcome = np.concatenate([cell for row in values for cell in row])
    period, arm = np.divmod(np.repeat(np.arange(count.size), count.ravel()), arms)
    own = np.array([outcome[arm == index].var(ddof=1) for index in range(arms)])
    design = np.hstack([np.eye(arms)[arm, 1:], np.eye(periods)[period]])
    oracle = WLS(outcome, design, 1 / np.maximum(own, outcome.var(ddof=1))[arm]).fit()

    fit = estimate(from_values(values))

    assert fit.difference[1:] == pytest.approx(oracle.params[: arms - 1])
    expected = oracle.normalized_cov_params[: arms - 1, : arms - 1]
    assert fit.covariance[1:, 1:] == pytest.approx(expected)


def test_chance_of_being_best_and_expected_loss_agree_with_scipy():
    result = look(
        at_rates([[4000, 3000, 5000], [900, 0, 2000]], [0.05, 0.055, 0.053]), draws=200_000
    )
    belief = result.look.lasting.belief
    for arm in range(3):
        contrast = np.delete(np.eye(3), arm, 0) - np.eye(3)[arm]
        rivals = [
            stats.multivariate_normal(contrast @ mean, contrast @ covariance @ contrast.T)
            for mean, covariance in zip(belief.parts.mean, belief.parts.covariance, strict=True)
        ]
        chance = belief.chances @ [part.cdf([0, 0]) for part in rivals]
        assert result.chance_best[arm] == pytest.approx(chance, abs=0.004)
        losses = [part.rvs(200_000, random_state=1).max(1).clip(0).mean() for part in rivals]
        loss = belief.chances @ losses
        assert result.expected_loss[arm] == pytest.approx(loss, rel=0.02)


def test_an_arm_served_mostly_on_good_days_gets_no_credit_for_them():
    cells = at_rates([[9000, 1000], [1000, 9000]], np.array([[0.05], [0.20]]))
    assert estimate(cells).difference[1] == pytest.approx(0, abs=1e-12)
    assert look(cells).chance_best == pytest.approx([0.5, 0.5], abs=0.02)
    assert look(cells).weights == pytest.approx([0.5, 0.5], abs=0.05)


def test_arms_are_comparable_only_through_a_chain_of_shared_periods():
    count = [[900, 900, 0, 0, 0], [0, 900, 900, 0, 0], [0, 0, 0, 900, 900]]
    fit = estimate(at_rates(count, [0.1, 0.2, 0.4, 0.1, 0.2]))
    assert fit.comparable.tolist() == [True, True, True, False, False]
    assert fit.difference[2] == pytest.approx(0.3)


def test_an_arm_with_no_conversions_does_not_look_certain():
    fit = estimate(conversions([[1000, 10]], [[100, 0]]))
    assert fit.covariance[1, 1] > 0.08 / 10


def test_values_near_a_billion_give_the_differences_of_those_values_less_a_billion():
    rng = np.random.default_rng(0)
    small = [[rng.integers(0, 10, 400) + shift * 1.0 for shift in (0, 1)]]
    large = [[values + 1e9 for values in small[0]]]
    arms = observed(from_values(small))
    expected = compare(from_values(small), arms)[1]

    shifted = compare(from_values(large, offset=1e9), arms)[1]
    assert (shifted.difference, shifted.lift) == pytest.approx((expected.difference, expected.lift))
    assert shifted.lift_interval == pytest.approx(expected.lift_interval, rel=0.01)
    # Without the offset the variance is lost in rounding, and the interval errs on the wide side.
    rounded = compare(from_values(large), arms)[1]
    assert rounded.difference == pytest.approx(expected.difference, abs=1e-5)
    assert rounded.lift_interval[0] < expected.lift_interval[0]


def test_outcomes_of_both_signs_that_cancel_keep_their_difference():
    rng = np.random.default_rng(0)
    noise = rng.normal(0, 50, 5000)
    cells = from_values([[noise - noise.mean() - 5, noise - noise.mean() + 5]])
    row = compare(cells, observed(cells))[1]
    assert row.lift == pytest.approx(10, rel=0.05)
    assert row.relative_lift is None


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (([1, 2],) * 4, "count must be shaped"),
        (([[1, 2]], [[1]], [[1, 2]], [[1, 2]]), "total is shaped"),
        (([[1, 2]], [[1, np.nan]], [[1, 2]], [[1, 2]]), "finite"),
    ],
)
def test_malformed_cells_are_refused(arrays, message):
    with pytest.raises(ValueError, match=message):
        estimate(Cells(*arrays))
