import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from experiments.stats import estimate
from experiments.stats.aggregates import folds
from experiments.stats.aggregates.moments import Moments
from experiments.stats.aggregates.outcomes import mean_outcomes

# The last arm gains weight as the level triples.
WEIGHTS = np.linspace([0.40, 0.35, 0.25], [0.30, 0.33, 0.37], 12)
LEVELS = np.linspace(0.1, 0.3, 12)
EFFECTS = np.array([0, 0.05, -0.04])


def sums(count, hits):
    period, arm = np.indices(count.shape).reshape(2, -1)
    parts = [(1, hits), (0, count - hits)]
    return Moments.combine(
        [Moments.of_units(y, period=period, arm=arm, count=n.ravel()) for y, n in parts]
    )


def in_one_fold(moments, weights=WEIGHTS):
    later = np.arange(1, len(weights))
    return folds.fold(moments, later, 0 * later, weights[1:], weights[0 * later])


def fit(moments, periods=1):
    units, balance, shape = (
        folds.without_balance(moments),
        folds.only_balance(moments),
        (periods, 3),
    )
    return estimate(
        mean_outcomes(
            folds.balanced(units, balance, folds.weight_shifts(units, balance, shape)), shape
        ).cells
    )


def test_a_fold_gives_the_true_effects_where_plain_sums_do_not():
    count = 1e6 * WEIGHTS
    folded = in_one_fold(sums(count, count * (LEVELS[:, None] + EFFECTS)))
    assert fit(folded).difference == pytest.approx(EFFECTS, abs=1e-7)
    assert fit(folds.without_balance(folded)).difference[2] > EFFECTS[2] + 0.01


def test_a_folds_error_is_what_it_says_and_what_its_periods_apart_would_have():
    assert folds.are_close(WEIGHTS[0].tolist(), WEIGHTS[-1].tolist())
    rng, errors = np.random.default_rng(0), []
    for _ in range(300):
        count = rng.multinomial(300, WEIGHTS)
        apart = sums(count, rng.binomial(count, LEVELS[:, None] + EFFECTS))
        fits = fit(in_one_fold(apart)), fit(apart, 12)
        errors.append([(f.difference[2] - EFFECTS[2]) / f.covariance[2, 2] ** 0.5 for f in fits])
    folded, unfolded = np.transpose(errors)
    assert abs(folded.mean() - unfolded.mean()) < 0.04
    assert folded.std() < min(1.05, 1.05 * unfolded.std())


def test_a_folds_weights_are_the_mean_of_those_that_its_units_had():
    count = np.arange(1, 13)[:, None] * 100 * WEIGHTS
    folded = in_one_fold(sums(count, count / 10))
    shifts = folds.weight_shifts(folds.without_balance(folded), folds.only_balance(folded), (1, 3))
    assert WEIGHTS[0] + shifts[0] == pytest.approx(count.sum(0) / count.sum())


@given(st.integers(0, 1000))
def test_units_that_are_taken_out_of_a_fold_leave_nothing_behind(seed):
    rng = np.random.default_rng(seed)
    kept, taken = (rng.integers(0, 3, WEIGHTS.shape) for _ in range(2))
    period, arm = np.indices(WEIGHTS.shape).reshape(2, -1)
    absurd = Moments.of_units(4e12, period=period, arm=arm, count=taken.ravel())
    both = in_one_fold(Moments.combine([sums(kept, kept // 2), absurd]))
    left, expected = (
        Moments.combine([both, -in_one_fold(absurd)]),
        in_one_fold(sums(kept, kept // 2)),
    )
    assert left.keys.tolist() == expected.keys.tolist()
    assert left.sums.tolist() == expected.sums.tolist()


@pytest.mark.parametrize(
    "weights", [[0.7, 0.29, 0.01], [0.5, 0.5, 0.0], [0.5, 0.48, 0.01, 0.01], [0.5, 0.4, 0.1]]
)
def test_weights_that_are_far_apart_or_serve_other_arms_share_no_fold(weights):
    assert not folds.are_close([0.5, 0.49, 0.01], weights)
