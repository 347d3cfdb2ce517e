import math

import numpy as np
import pytest
from statsmodels.stats.power import NormalIndPower

from experiments.stats import METHODS, Plan, detectable_difference, initial_weights, sample_size
from tests.stats.made_up import at_rates, look


def test_the_lectures_sample_size_is_ten():
    assert sample_size(100, sd=125 / math.sqrt(2)) == 10


@pytest.mark.parametrize(("arms", "power"), [(2, 0.8), (5, 0.95)])
def test_sample_size_agrees_with_statsmodels_and_with_its_reverse(arms, power):
    units = sample_size(0.1, 2, arms, power=power)
    expected = NormalIndPower().solve_power(
        0.05, alpha=0.05 / (arms - 1), power=power, alternative="larger"
    )
    assert units == math.ceil(expected)
    assert detectable_difference(units, 2, arms, power=power) == pytest.approx(0.1, rel=1e-3)


def test_the_lectures_decaying_epsilon_stops_after_a_hundred_thousand_units():
    def after(units):
        return look(at_rates([[units / 2] * 2], [0.09, 0.11]), "epsilon_decay", ps=0.01)

    assert after(99_900).verdict == "collecting"
    assert after(100_100).verdict == "winner"
    assert after(10_000).weights[0] == pytest.approx(0.002 + 0.996 * 0.1 / 2)


def test_epsilon_greedy_spreads_epsilon_over_all_arms():
    plan = Plan("epsilon_greedy", 0.005, parameters={"epsilon": 0.3, "floor": 0})
    cells = at_rates([[900] * 3], [0.05, 0.07, 0.06])
    assert look(cells, plan=plan).weights == pytest.approx([0.1, 0.8, 0.1])


def test_thompson_serves_by_chance_of_being_best_and_stops_past_its_threshold():
    cells = at_rates([[5000] * 2], [0.05, 0.056])
    result = look(cells, "thompson")
    assert result.weights == pytest.approx(0.002 + 0.996 * result.chance_best)
    assert result.verdict == "collecting"
    assert look(cells, plan=Plan("thompson", 0.005, parameters={"threshold": 0.85})).arm == 1


def test_an_arm_with_no_recent_traffic_still_has_its_upper_bound_refreshed():
    first = [2000, 2000, 2000]
    assert look(at_rates([first], [0.06, 0.06, 0.057]), "ucb").weights[2] < 0.01
    later = at_rates([first, *[[2000, 2000, 0]] * 8], [0.06, 0.06, 0.057])
    assert look(later, "ucb").weights[2] > 0.1


def test_ucb_spreads_a_period_as_serving_one_unit_at_a_time_would():
    plan = Plan("ucb", 0.005, parameters={"floor": 0})
    result = look(at_rates([[900, 400, 700]], [0.2, 0.195, 0.205]), plan=plan)
    fit, served = result.look.fit, np.zeros(3)
    for _ in range(2000):
        bounds = result.look.contest.belief.mean + np.sqrt(fit.variance / (fit.count + served))
        served[bounds.argmax()] += 1
    assert result.weights == pytest.approx(served / 2000, abs=0.002)


def test_prove_clears_the_control_at_walds_bar():
    def verdict(units):
        return look(at_rates([[units] * 2], [0.045, 0.055]), "prove", ps=0.01).verdict

    at_bar = math.log(20) * 2 * 0.05 * 0.95 / (0.01 * 0.005)
    assert (verdict(at_bar * 0.99), verdict(at_bar * 1.06)) == ("collecting", "winner")


def test_prove_sends_no_more_traffic_to_a_rival_that_is_cleared():
    weights = look(at_rates([[9000] * 3], [0.05, 0.02, 0.054]), "prove").weights
    assert weights == pytest.approx([0.499, 0.002, 0.499])


def test_fixed_keeps_its_shares_and_decides_only_at_its_size():
    plan = Plan("fixed", 0.01, shares=[3, 1, 0], required_units=9000)
    assert initial_weights(plan, 3) == pytest.approx([0.75, 0.25, 0])
    before = look(at_rates([[27_000, 8999, 0]], [0.05, 0.2, 0]), plan=plan)
    assert before.weights == pytest.approx([0.75, 0.25, 0])
    assert before.verdict == "collecting"
    for rate, verdict in ((0.061, "winner"), (0.059, "keep_control")):
        assert look(at_rates([[27_000, 9000, 0]], [0.05, rate, 0]), plan=plan).verdict == verdict


def test_earn_splits_tied_arms_evenly_and_stops_once_the_tie_is_certain():
    assert look(at_rates([[900] * 4] * 3, 0.05)).weights == pytest.approx([0.25] * 4)
    assert look(at_rates([[2e6] * 2], 0.05)).verdict in ("keep_control", "best_bet")


def test_earn_explores_more_when_more_days_remain():
    cells = at_rates([[300] * 2] * 9, [0.05, 0.058])
    short, long = (look(cells, plan=Plan("earn", 0.001, max_days=days)) for days in (10, 200))
    assert short.weights[0] < 0.1 < 0.2 < long.weights[0]


def test_earn_trusts_the_leaders_solo_traffic_only_while_the_level_is_steady():
    count = [[500, 500]] + [[0, 1000]] * 20
    steady = np.array([[0.05, 0.066]] + [[0.05, 0.066]] * 20)
    swinging = steady * np.array([1, *[2, 2, 3, 3, 0.5] * 4])[:, None]
    weights = [
        look(at_rates(count, rates), days=21, ps=0.001).weights for rates in (steady, swinging)
    ]
    assert weights[0][0] < 0.75 * weights[1][0]


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({"method": "guess"}, "method"),
        ({"practical_difference": 0}, "practical_difference"),
        ({"practical_difference": math.nan}, "practical_difference"),
        ({"practical_difference": "1"}, "practical_difference"),
        ({"min_days": 60}, "max_days"),
        ({"alpha": 1}, "alpha"),
        ({"control_share": 1}, "control_share"),
        ({"shares": [0, 0]}, "shares"),
        ({"parameters": {"epsilon": 0.1}}, "epsilon"),
        ({"parameters": {"floor": True}}, "floor"),
    ],
)
def test_a_bad_setting_is_named(settings, name):
    with pytest.raises(ValueError, match=f"^{name} "):
        Plan(**{"practical_difference": 0.01} | settings)


@pytest.mark.parametrize("method", METHODS)
def test_every_parameter_works_at_both_of_its_bounds(method):
    cells = at_rates([[900] * 3], [0.05, 0.07, 0.06])
    for name, parameter in METHODS[method].parameters.items():
        for value in (parameter.minimum, parameter.maximum):
            weights = look(cells, plan=Plan(method, 0.005, parameters={name: value})).weights
            assert weights.sum() == pytest.approx(1)
            assert weights.min() >= 0
