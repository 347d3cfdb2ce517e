import json
from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from experiments.stats import METHODS, Cells, Guard, Plan, initial_weights, rebalance
from experiments.stats.methods.common.weights import with_floor
from tests.stats.made_up import at_rates, conversions, from_values, look, results

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
CLEAR = at_rates([[40_000] * 3] * 2, [0.05, 0.05, 0.07])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("days", [0, 9, 56])
@pytest.mark.parametrize(
    "cells",
    [
        Cells(*np.zeros((4, 0, 3))),
        conversions([[0, 1, 500]], [[0, 1, 50]]),
        from_values([[np.arange(500.0) % 2, np.array([300.0])]]),
        at_rates([[500] * 3], 0),
        at_rates([[500] * 3], 1),
        from_values([[np.full(500, 0.1), np.full(700, 0.1)]]),
    ],
    ids=["no data", "0, 1 and 500 units", "one unit", "all zero", "all one", "constant"],
)
def test_degenerate_data_give_valid_json_and_no_stop(method, days, cells):
    summary = results(cells, method, days)
    json.dumps(asdict(summary), allow_nan=False)
    assert summary.verdict.kind == ("inconclusive" if days == 56 else "collecting")
    assert sum(arm.weight for arm in summary.arms) == pytest.approx(1)


@given(
    seed=st.integers(0, 2**32),
    method=st.sampled_from(list(METHODS)),
    scale=st.sampled_from([1e-6, 1, 1e9]),
    ps=st.sampled_from([1e-15, 0.01, 1, 1e18]),
    share=st.sampled_from([0, 0.3, 0.95]),
    days=st.sampled_from([0, 0.04, 9, 100]),
)
def test_any_cells_give_sound_weights_and_results(seed, method, scale, ps, share, days):
    rng = np.random.default_rng(seed)
    periods, arms = rng.integers(1, 20), rng.integers(2, 7)
    counts = rng.choice([0, 0, 1, 5, 300], (periods, arms))
    means = rng.normal(size=arms)
    cells = from_values([list(map(rng.normal, means * scale, [scale] * arms, n)) for n in counts])
    active = np.append(True, rng.random(arms - 1) > 0.2)
    plan = Plan(method, ps, control_share=share, higher_is_better=bool(seed % 2))

    summary = results(cells, days=days, plan=plan, active=active, draws=200)

    json.dumps(asdict(summary), allow_nan=False)
    weights = np.array([arm.weight for arm in summary.arms])
    assert weights.sum() == pytest.approx(1)
    assert weights[0] >= share - 1e-9
    assert ((weights > 0) == active).all()
    if summary.verdict.kind == "winner":
        low, high = summary.arms[int(summary.verdict.arm[-1])].lift_interval
        assert low > 0 if plan.higher_is_better else high < 0


@pytest.mark.parametrize("method", METHODS)
def test_leading_axes_are_independent_runs(method):
    rng = np.random.default_rng(0)
    count = rng.integers(0, 9000, (2, 3, 5, 3))
    cells = conversions(count, rng.binomial(count, rng.uniform(0.04, 0.07, (2, 3, 1, 3))))
    together = look(cells, method, ps=0.01, draws=500)
    for run in np.ndindex(2, 3):
        alone = look(cells[run], method, ps=0.01, draws=500)
        assert together.weights[run] == pytest.approx(alone.weights, abs=0.003)
        assert (together.verdict[run], together.arm[run]) == (alone.verdict, alone.arm)


@pytest.mark.parametrize("method", METHODS)
def test_lower_is_better_mirrors_higher_is_better(method):
    cells = at_rates([[4000, 5000, 3000], [100, 900, 9000]], [0.05, 0.052, 0.058])
    negated = Cells(cells.count, -cells.total, cells.total_squares, cells.nonzero)
    mirrored = look(negated, plan=Plan(method, 0.005, higher_is_better=False))
    assert mirrored.weights == pytest.approx(look(cells, method).weights)
    assert mirrored.chance_best == pytest.approx(look(cells, method).chance_best)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_names_a_clear_winner_but_only_fixed_before_the_minimum_days(method):
    assert (look(CLEAR, method, ps=0.01).verdict, look(CLEAR, method, ps=0.01).arm) == ("winner", 2)
    assert (look(CLEAR, method, 6, 0.01).verdict == "winner") == (method == "fixed")


@pytest.mark.parametrize("method", ["earn", "prove"])
def test_a_gap_far_beyond_the_practical_difference_is_proved(method):
    assert look(conversions([[200, 200]], [[20, 120]]), method, ps=0.001).verdict == "winner"


def test_a_stop_without_proof_is_a_best_bet_and_a_stop_on_the_control_keeps_it():
    assert look(at_rates([[200_000] * 2], [0.05, 0.0512])).verdict == "best_bet"
    assert look(at_rates([[200_000] * 2], [0.0512, 0.05])).verdict == "keep_control"


@pytest.mark.parametrize("method", METHODS)
def test_when_time_runs_out_prove_and_fixed_keep_the_control_and_the_rest_the_leader(method):
    result = look(at_rates([[1000] * 2], [0.05, 0.055]), method, days=56)
    assert (result.verdict, result.arm) == ("inconclusive", method not in ("prove", "fixed"))


def test_an_arm_that_merely_converts_sooner_gets_traffic_but_no_verdict():
    closed = at_rates([[3000] * 2] * 2, 0.1)
    early = at_rates([[3000] * 2] * 9, np.array([[0.1, 0.1]] * 4 + [[0.1, 0]] * 5)[:, ::-1])
    for method in METHODS:
        assert look(closed, method, early=early).verdict == "collecting"
    assert look(closed, early=early).weights[1] > 0.9


def test_weights_stay_even_until_arms_average_five_of_the_rarer_outcome():
    for hits in ([0, 9], [991, 1000]):
        assert look(conversions([[1000] * 2], [hits])).weights == pytest.approx([0.5, 0.5])
    assert look(conversions([[1000] * 2], [[0, 10]])).weights[1] > 0.7


def test_a_floor_of_five_percent_leaves_the_leader_of_five_eighty():
    floored = with_floor(np.array([1.0, 0, 0, 0, 0]), np.ones(5, bool), 0.05)
    assert floored == pytest.approx([0.8, 0.05, 0.05, 0.05, 0.05])
    plan = Plan("thompson", 0.005, parameters={"floor": 0.05})
    cells = at_rates([[9000] * 5], [0.2, 0.1, 0.1, 0.1, 0.1])
    assert look(cells, plan=plan).weights == pytest.approx(floored)


def test_the_control_keeps_its_protected_share():
    plan = Plan("earn", 0.005, control_share=0.4)
    assert initial_weights(plan, 4) == pytest.approx([0.4, 0.2, 0.2, 0.2])
    assert look(CLEAR, plan=plan).weights == pytest.approx([0.4, 0.002, 0.598], abs=1e-6)
    assert rebalance(plan, [0.1, 0.9], [True, True]) == pytest.approx([0.4, 0.6])


def test_rebalancing_gives_a_new_arm_an_even_share_and_a_retired_one_none():
    plan = Plan("earn", 0.005)
    assert rebalance(plan, [0.25, 0.75], [True] * 3, [2]) == pytest.approx([1 / 6, 1 / 2, 1 / 3])
    assert rebalance(plan, [0.1, 0.6, 0.3], [True, False, True]) == pytest.approx([0.25, 0, 0.75])


@pytest.mark.parametrize("arm_days", [None, [10, 10, 1]])
def test_an_arm_added_late_gets_a_fair_start_and_its_own_minimum_days(arm_days):
    count = [[9000, 9000, 0]] * 9
    unlucky = at_rates([*count, [50, 9000, 60]], [0.05, 0.07, 0])
    added = look(unlucky, "thompson", days=10, arm_days=arm_days)
    assert added.weights[2] == pytest.approx(1 / 3)
    tried = look(
        at_rates([*count, [50, 9000, 9000]], [0.05, 0.07, 0]), days=10.1, arm_days=arm_days
    )
    assert tried.weights[2] < 0.01
    assert (tried.progress, tried.verdict) == (1, "collecting")


@pytest.mark.parametrize("method", METHODS)
def test_a_retired_arm_is_never_served_or_chosen(method):
    result = look(CLEAR, method, days=56, active=[True, True, False])
    assert (result.weights[2], result.chance_best[2]) == (0, 0)
    assert result.arm in (0, 1)
    assert look(CLEAR, method, active=[True, False, False]).verdict == "keep_control"


def guard(units, rates, tolerance=0.01, **options):
    return [Guard(at_rates([[units] * 3], rates), tolerance, **options)]


@pytest.mark.parametrize(("rate", "higher"), [(0.27, True), (0.33, False)])
def test_an_arm_shown_to_do_harm_is_retired_at_that_update(rate, higher):
    result = look(CLEAR, guards=guard(40_000, [0.3, 0.3, rate], higher_is_better=higher))
    assert result.harmed.tolist() == [[False, False, True]]
    assert (result.weights[2], result.active[2]) == (0, False)
    assert result.arm != 2


def test_gross_harm_is_caught_however_small_the_tolerance():
    assert look(CLEAR, guards=guard(300, [0.9, 0.9, 0.5], 1e-4)).harmed[0, 2]


def test_a_verdict_waits_for_guardrails_and_the_control_gets_traffic_to_settle_them():
    result = look(CLEAR, guards=guard(500, 0.3))
    assert (result.verdict, result.arm, result.waiting) == ("collecting", -1, True)
    assert result.weights == pytest.approx([0.5, 0, 0.5], abs=0.003)
    assert look(CLEAR, days=3, guards=guard(500, 0.3)).weights[0] == pytest.approx(0.2)
    assert look(CLEAR, guards=guard(40_000, 0.3)).verdict == "winner"


def test_a_person_decides_when_time_runs_out_with_guardrails_open():
    result = look(CLEAR, days=56, guards=guard(500, 0.3))
    assert (result.verdict, result.arm, result.undecided) == ("inconclusive", -1, True)


def test_keeping_the_control_does_not_wait_for_guardrails():
    cells = at_rates([[40_000] * 3], [0.07, 0.05, 0.05])
    assert look(cells, guards=guard(5, 0.3)).verdict == "keep_control"


def test_a_guardrail_whose_event_never_happens_clears_with_enough_units():
    assert look(CLEAR, guards=guard(100, 0, higher_is_better=False)).waiting
    assert look(CLEAR, guards=guard(5000, 0, higher_is_better=False)).verdict == "winner"
