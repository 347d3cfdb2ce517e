from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from benchmarks.changing_effects import is_false_winner
from benchmarks.factor_worlds import grid, tuning, unkind
from benchmarks.factors import play_world
from experiments.errors import BadSetting
from experiments.stats import METHODS, Plan, initial_weights, summarise
from experiments.stats.aggregates.parts import Parts
from experiments.stats.estimation.arm_by_arm import integrate_arm_by_arm
from experiments.stats.simulation.option_gains import option_gains
from experiments.stats.simulation.simulations import is_wrong
from experiments.stats.summary.factor_effects import with_factors
from tests.stats.made_up import at_rates, conversions, look, observed

SQUARE = list(product("abc", "xyz"))


def findings(parts, rates, units=2_000, days=14, **settings):
    plan = Plan(practical_difference=0.005, parts=parts, **settings)
    cells = at_rates(np.broadcast_to(units, (days, len(parts))), np.ravel(rates))
    result = look(cells, days=days, plan=plan)
    results = summarise(plan, result, cells, arms=observed(cells), days=days)
    return with_factors(results, result, ["first", "second"][: len(parts[0])])


@pytest.mark.parametrize("parts", [None, grid(3, numbers=range(4))], ids=["unrelated", "shared"])
def test_averaging_an_arm_at_a_time_gives_the_same_answer(parts):
    rng = np.random.default_rng(0)
    count = rng.integers(50, 400, (2, 10, 12))
    count[:, 3] = count[:, :5, 4] = 0
    cells = conversions(count, rng.binomial(count, 0.1))
    model = look(cells, days=10, plan=Plan("earn", 0.005, parts=parts)).look.lasting.model

    for ours, plain in zip(integrate_arm_by_arm(model), model.integrate_out(1), strict=True):
        np.testing.assert_allclose(ours, plain, atol=1e-9 * abs(plain).max())


def test_an_arm_with_few_units_is_judged_by_the_arms_that_share_its_parts():
    rates = 0.1 + np.add.outer([0, 0.01, 0.02], [0, 0.015, 0.03]).ravel()
    rates[-1] = 0.1  # by bad luck, on 70 units
    cells = at_rates([[1_000] * 8 + [5]] * 14, rates)

    shared, unrelated = (
        look(cells, days=14, plan=Plan("earn", 0.005, parts=parts)) for parts in (SQUARE, None)
    )

    assert (shared.leader, unrelated.leader) == (8, 5)
    assert shared.verdict == "collecting"


def test_an_arm_that_its_own_units_set_apart_is_believed():
    parts = grid(numbers=range(12))
    rates = 0.1 - 0.002 * np.arange(12)
    rates[9] = 0.115

    assert findings(parts, rates).best_combination.options == {"first": 9}


def test_no_stop_rests_on_what_relatives_say_of_an_arm():
    rates = 0.1 + np.add.outer([0, 0.03, 0.06], [0, 0.03, 0.06]).ravel()
    plan = Plan("earn", 0.005, parts=SQUARE)
    seen, starved = ([[5_000, units, *[5_000] * 7]] * 14 for units in (5_000, 1))

    assert look(at_rates(seen, rates), days=14, plan=plan).verdict == "winner"
    assert look(at_rates(starved, rates), days=14, plan=plan).verdict == "collecting"


@pytest.mark.parametrize("higher_is_better", [True, False])
def test_each_options_effect_is_its_average_over_the_other_factor(higher_is_better):
    rates = 0.1 + np.add.outer([0, 0.02, -0.01], [0, 0, 0])
    results = findings(SQUARE, rates, units=20_000, higher_is_better=higher_is_better)

    first, second = results.factors
    assert [row.lift for row in first.options[1:]] == pytest.approx([0.02, -0.01], abs=5e-4)
    assert first.options[1].relative_lift == pytest.approx(0.2, abs=0.005)
    assert first.options[1].lift_interval[0] < 0.02 < first.options[1].lift_interval[1]
    assert first.text.startswith(f"“{'b' if higher_is_better else 'c'}” is best")
    assert second.text == "On average, it makes no difference worth having."
    assert results.interactions == ()


def test_an_interaction_is_named_with_both_its_sides():
    rates = np.full((3, 3), 0.1)
    rates[1] += [0.03, 0, -0.02]

    (found,) = findings(SQUARE, rates, units=20_000).interactions

    assert (found.option, found.against) == ("b", "a")
    assert found.settings == ("x", "z")
    assert found.lifts == pytest.approx([0.03, -0.02], abs=0.002)
    assert found.text.startswith("The effect of first depends on second: ")


def test_a_curve_is_smoother_than_its_points_and_brackets_its_peak():
    values = np.array([10, 0, 2, 4, 6, 8, 12, 14, 16, 18, 20])
    truth = 0.2 - 0.0004 * (values - 14.0) ** 2
    noise = 0.006 * (-1) ** (values // 2)

    (curve,) = findings([(int(value),) for value in values], truth + noise, units=300).factors

    lifts = np.array([row.lift for row in curve.options[1:]])
    assert abs(lifts - (truth - truth[0])[1:]).max() < 0.01
    assert curve.is_curve
    assert curve.best_range[0] <= 14 <= curve.best_range[1]


def test_the_usual_floor_is_shared_and_a_stated_one_is_kept_for_each_arm():
    plan = Plan("earn", 0.005, parts=grid(5, 5, 4, 2))

    assert plan.parameter("floor") * 200 == pytest.approx(0.002)
    assert replace(plan, parameters={"floor": 0.001}).parameter("floor") == 0.001


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("units", [0, 3, 500])
def test_every_method_gives_weights_with_little_data_or_none(method, units):
    plan = Plan(method, 0.005, parts=grid(2, numbers=[0, 5, 10]))
    cells = at_rates(np.full((3, 6), units), 0.1 * (units > 3))

    result = look(cells, days=3, plan=plan, draws=200, active=[True] * 5 + [False])

    assert result.weights.sum() == pytest.approx(initial_weights(plan, 6).sum())
    assert result.weights[5] == 0


@pytest.mark.parametrize(
    "parts", ["ab", [], [("a",)], [("a",), ("a", 1)], [(None,), (1,)], [(1,), (np.nan,)], SQUARE]
)
def test_parts_that_do_not_fit_are_refused_by_name(parts):
    with pytest.raises(BadSetting, match=r"^parts must"):
        look(at_rates([[9, 9]], 0.1), plan=Plan("earn", 0.005, parts=parts))


def test_true_is_not_one_and_flags_lie_on_no_curve():
    parts = Parts.of([(True,), (1,), (1.0,), (2,)])

    assert parts.codes.ravel().tolist() == [0, 1, 1, 2]
    assert not parts.curves.size


def test_a_supposed_truth_has_each_factors_best_option_gain_one():
    gains = option_gains(Parts.of(grid(2, numbers=[0, 10, 20, 30])))

    assert gains == pytest.approx([0, 0.75, 1, 0.75, 1, 1.75, 2, 1.75])


def test_sharing_cuts_the_cost_of_finding_a_numbers_best_value():
    world = tuning(np.random.default_rng(0), 24)[3]
    world = replace(world, traffic=replace(world.traffic, days=21))

    shared, unrelated = (
        play_world(world, world.plan("earn", parts=parts), 24, np.random.default_rng(0)).cost.mean()
        for parts in (world.parts, None)
    )

    assert shared < 0.8 * unrelated


@pytest.mark.parametrize("name", ["a spike on the curve", "a combination is new, and 6% worse"])
def test_few_tests_stop_on_a_wrong_arm_where_the_parts_mislead(name):
    rng = np.random.default_rng(0)
    (world,) = (one for one in unkind(rng, 30) if one.name == name)
    world = replace(world, traffic=replace(world.traffic, days=21))

    play = play_world(world, world.plan("earn", parts=world.parts), 30, rng)

    behind = is_wrong(play.chosen_shortfall, world.practical_difference)
    assert (behind & (play.verdict != "inconclusive") | is_false_winner(play)).sum() <= 3
