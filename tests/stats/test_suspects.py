import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.broken_values import BROKEN, HONEST, ever_held, look
from experiments.stats import estimate
from experiments.stats.aggregates.moments import COUNT, Moments
from experiments.stats.aggregates.outcomes import mean_outcomes, plain_figures, ratio_outcomes
from experiments.stats.aggregates.screening import Part, Rule, leave_out, screen

ARM = np.arange(4_000) % 2


def named(worlds, *names):
    return pytest.mark.parametrize("world", [w for w in worlds if w.name in names], ids=names)


@named(BROKEN, "timestamps", "cents in every arm", "bots", "huge negatives in every arm")
@pytest.mark.parametrize("count", [6, 100])
def test_broken_values_hold_the_test_and_do_not_lift_the_worse_arm(world, count):
    assert look(world, count, np.random.default_rng(count)) == (True, False)


@named(HONEST, "lognormal 2", "Pareto 1.5", "prices 9 and 990", "lognormal 1, +100%")
def test_honest_tails_are_not_held_on_any_night(world):
    assert not ever_held(world, 300, np.random.default_rng(1))


@named(BROKEN, "cents, sigma 1.5", "cents, sigma 2")
def test_cents_that_overlap_an_honest_tail_rarely_escape_or_lift_the_worse_arm(world):
    rng = np.random.default_rng(4)
    held, ahead = np.sum([look(world, 100, rng) for _ in range(40)], axis=0)
    assert held >= 35  # at a true 97%, fewer has a chance of 1 in 1,000
    assert ahead <= 40 - held


def test_the_cap_falls_to_the_other_arms_values_while_a_tail_is_in_doubt():
    body = np.repeat([10, 20, 40, 80, 160, 320], [900, 600, 300, 150, 40, 10])
    y = np.concatenate([body, body, [600] * 7])
    screened = screen(Moments.of_units(y, arm=np.arange(len(y)) >= len(body)), [Part()])
    assert (screened.suspects, screened.caps) == ([[]], [512])
    assert screen(Moments.of_units(y, arm=np.arange(len(y)) % 2), [Part()]).caps == [2_048]


@pytest.mark.parametrize("lift", [-0.3, 0.15, 0.3, 0.6])
def test_an_honest_lift_of_a_steep_tail_is_not_held_in_a_large_test(lift):
    arm = np.arange(400_000) % 2
    y = np.random.default_rng(6).lognormal(3.4, 0.8, len(arm)) * (1 + lift * arm)
    assert not screen(Moments.of_units(y, arm=arm), [Part()]).serious


def test_an_arm_that_only_adds_small_orders_is_not_held():
    rng = np.random.default_rng(5)
    y = np.concatenate([rng.lognormal(3.4, 1, 40_000), rng.lognormal(0, 0.5, 20_000)])
    assert not screen(Moments.of_units(y, arm=np.arange(60_000) >= 20_000), [Part()]).serious


def test_a_small_lift_that_takes_a_price_past_a_power_of_two_is_no_tail():
    prices = np.repeat([30, 60, 120, 250, 500, 1_000], [1_000, 500, 250, 120, 60, 30])
    moments = Moments.of_units([*prices, *1.05 * prices], arm=np.repeat([0, 1], len(prices)))
    assert screen(moments, [Part()]).suspects == [[]]


def test_a_dearer_product_that_all_arms_sell_counts_in_full():
    y = np.where(np.arange(4_000) < 200, 990, 9)
    moments = Moments.of_units(y, arm=ARM)
    screened = screen(moments, [Part()])
    assert screened.suspects == [[]]
    assert mean_outcomes(screened.apply(moments), (1, 2)).cells.total.sum() == y.sum()


def test_a_few_far_values_that_lean_to_one_arm_are_left_out_without_a_hold():
    y = np.full(4_000, 9.0)
    y[[0, 1, 3, 5, 7, 9]] = 2_500
    moments = Moments.of_units(y, arm=ARM)
    screened = screen(moments, [Part()])
    assert (screened.serious, screened.left_out_units(moments)) == (False, 6)


def test_a_whole_arm_in_cents_is_held():
    y = np.random.default_rng(2).lognormal(3, 1.5, 4_000) * np.where(ARM, 100, 1)
    assert screen(Moments.of_units(y, arm=ARM), [Part()]).serious


def test_timestamps_above_a_dearer_product_are_a_band_of_their_own():
    y = np.repeat([1.8e12, 990, 9], [300, 200, 3_500])
    ((band,),) = screen(Moments.of_units(y, arm=ARM), [Part()]).suspects
    assert band.units == (150, 150)
    assert 990 < band.limit < 1.8e12 <= band.top


@pytest.mark.parametrize("price", [20, 19.99])
def test_the_cap_keeps_each_units_ratio(price):
    orders = np.where(np.arange(16_000) % 1_400 == 1, 9, 1)
    moments = Moments.of_units(price * orders, orders, arm=(orders > 1) | (np.arange(16_000) % 2))
    screened = screen(moments, [Part(), Part(amounts=False)])
    assert screened.capped_units(moments) == 12
    fit = estimate(ratio_outcomes(screened.apply(moments), (1, 2)).cells)
    assert fit.difference[1] == pytest.approx(0, abs=1e-9)


def test_wrong_values_leave_the_mean_and_its_error_as_the_sound_values_give_them():
    sound = np.random.default_rng(3).normal(50, 5, 700)
    moments = Moments.of_units([*sound, *[1e9] * 300], arm=0)
    fit = estimate(mean_outcomes(leave_out(moments, [[Rule("wrong", 128)]]), (1, 1)).cells)
    assert (fit.count[0], fit.level) == (1_000, pytest.approx(sound.mean()))
    assert fit.variance[0] / 1_000 == pytest.approx(sound.var() / 700, rel=0.01)
    without_bots = leave_out(moments, [[Rule("bots", 128)]])
    assert plain_figures(without_bots, 1)[0][:2] == (700, pytest.approx(sound.sum()))


@given(st.lists(st.tuples(st.floats(-1e15, 1e15), st.integers(1, 500), st.integers(0, 2))))
def test_screening_any_amounts_keeps_every_unit_and_stays_finite(rows):
    y, count, arm = np.array(rows).reshape(-1, 3).T
    moments = Moments.of_units(y, arm=arm, count=count)
    screened = screen(moments, [Part()]).apply(moments)
    assert screened.sums[COUNT].sum() == count.sum()
    assert np.isfinite(screened.about(0.0)).all()
