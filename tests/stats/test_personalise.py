import json
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from django.core.management import CommandError, call_command
from hypothesis import given, settings
from hypothesis import strategies as st

from experiments.stats import (
    UNKNOWN,
    Cells,
    Guard,
    Plan,
    Traffic,
    estimate,
    personalise,
    pool_contexts,
    review,
)
from experiments.stats.estimation.block_search import Fitted
from experiments.stats.estimation.blocks import Block, Model, Size
from experiments.stats.simulation.audiences import (
    Audience,
    next_step,
    personalise_seen,
    play_audience,
)
from experiments.stats.simulation.traffic import A_MONDAY

from .made_up import at_rates, conversions

PLAN = Plan(practical_difference=0.005)
CONTEXTS = np.array(list(product(range(2), range(3))))
PHONE = CONTEXTS[:, 0] == 1
CROSSED = np.where(PHONE[:, None], [0.10, 0.14, 0.10], [0.10, 0.10, 0.13])


def evenly(rates, days=14, units=1_000):
    return at_rates(np.full((days, *np.shape(rates)[-2:]), units), rates)


def update(cells, contexts=CONTEXTS, plan=PLAN, **options):
    return personalise(plan, cells, contexts, len(cells.count), np.random.default_rng(0), **options)


def that_matter(result):
    return [one.attributes for one in result.influences if one.matters]


def test_each_device_gets_its_own_arm_and_the_rule_ships():
    result = update(evenly(CROSSED))
    assert that_matter(result) == [(0,)]
    assert (result.verdict, result.arm, result.is_proved) == ("rule", -1, True)
    assert [(group.values, group.arm) for group in result.rule.groups] == [({0: (0,)}, 2), ({}, 1)]
    assert [group.lift for group in result.rule.groups] == pytest.approx([0.3, 0.4], abs=0.02)
    assert result.gain.lift == pytest.approx(0.015, abs=0.001)
    assert result.gain.interval[0] < 0.015 < result.gain.interval[1]
    assert (result.weights[np.arange(6), np.where(PHONE, 1, 2)] > 0.95).all()


def test_a_huge_lift_is_not_shrunk_out_of_its_range():
    rates = np.where(PHONE[:, None], [0.1, 0.45], [0.45, 0.15])
    result = update(evenly(rates, 1, 500), plan=replace(PLAN, min_days=0, max_days=1))
    ((low, high),) = [group.interval for group in result.rule.groups if group.arm == 1]
    assert low < 3.5 < high


def test_where_less_is_better_the_rule_turns_round():
    result = update(evenly(1 - CROSSED), plan=replace(PLAN, higher_is_better=False))
    assert result.rule.arms(CONTEXTS).tolist() == np.where(PHONE, 1, 2).tolist()
    assert result.weights.argmax(1).tolist() == np.where(PHONE, 1, 2).tolist()
    assert result.gain.lift > 0 > result.rule.groups[0].lift


def test_the_same_relative_lift_at_other_levels_ends_on_one_arm():
    result = update(evenly(np.where(PHONE[:, None], 0.05, 0.2) * [1, 1.3, 1]))
    assert not that_matter(result)
    assert (result.verdict, result.arm, result.gain) == ("winner", 1, None)


def test_one_context_gives_what_review_gives():
    cells = evenly([[0.1, 0.11, 0.104]], 5)
    plain = review(PLAN, cells[:, 0], 5, np.random.default_rng(0))
    result = update(cells, [[0]])
    assert result.weights[0] == pytest.approx(plain.weights)
    assert (result.verdict, result.progress) == (plain.verdict, pytest.approx(plain.progress))


def test_a_pair_is_found_though_neither_attribute_shows_alone():
    contexts = np.array(list(product(range(2), repeat=3)))
    differ = contexts[:, 0] != contexts[:, 2]
    result = update(evenly(np.where(differ[:, None], [0.1, 0.13], [0.13, 0.1])), contexts)
    assert that_matter(result) == [(0,), (2,), (0, 2)]
    assert result.rule.arms(contexts).tolist() == differ.tolist()


def test_an_ordered_attribute_is_cut_once_and_a_thin_band_follows_its_neighbours():
    bands = np.arange(8)[:, None]
    rates = np.hstack([np.full((8, 1), 0.1), 0.1 + 0.01 * (bands - 2.5)])
    count = np.full((14, 8, 2), 2_000) * (bands != 1) + (bands == 1)
    result = update(at_rates(count, rates), bands, ordered=[0])
    assert result.rule.groups[0].values == {0: (0, 1, 2)}
    assert result.weights[1, 0] > 0.9


def test_unseen_and_unknown_values_get_what_is_known_without_them():
    contexts = np.array([[0, 0], [1, 0], [0, 1], [1, 1], [7, 0], [UNKNOWN, 0], [0, 9]])
    count = np.zeros((14, 7, 3))
    count[:, :4] = 1_000
    result = update(at_rates(count, CROSSED[[0, 3, 0, 3, 0, 0, 0]]), contexts)
    assert result.weights.argmax(1)[4:].tolist() == [1, 1, 2]
    assert result.rule.arms(contexts)[4:].tolist() == [1, 1, 2]


def test_a_novelty_on_phones_alone_does_not_choose_a_rule():
    rates = np.tile([0.1, 0.095], (14, 6, 1))
    rates[:, PHONE, 1] *= 1 + 0.6 * 0.5 ** (np.arange(14)[:, None] / 2)
    cells = evenly(rates, units=3_000)
    so_far = cells.total[:, PHONE].sum((0, 1))
    assert so_far[1] > 1.05 * so_far[0]
    result = update(cells)
    assert not that_matter(result)
    assert (result.weights[:, 0] > 0.5).all()


def test_a_weekend_on_phones_does_not_choose_a_rule():
    weekend = np.isin(np.arange(9) % 7, (0, 1))
    rates = np.tile([0.1, 0.098], (9, 6, 1))
    rates[:, PHONE, 1] *= np.where(weekend, 1.3, 0.88)[:, None]
    result = update(evenly(rates, 9, 20_000), launched=A_MONDAY.replace(day=6))
    assert result.rule.arms(CONTEXTS).tolist() == [0] * 6


def test_a_level_that_moves_with_the_weights_makes_no_claim():
    count, rates = np.full((14, 6, 2), 1_000), np.full((14, 6, 2), 0.1)
    count[7:, PHONE], rates[7:, PHONE] = [100, 1_900], 0.15
    result = update(at_rates(count, rates), plan=replace(PLAN, max_days=14))
    assert not that_matter(result)
    assert result.verdict != "rule"


def test_pooling_does_not_credit_an_arm_with_its_contexts_level():
    cells = at_rates([[[900, 100], [100, 900]]] * 3, [[0.05, 0.06], [0.2, 0.21]])
    pooled, within = estimate(pool_contexts(cells)), estimate(cells[cells.count.any(-1)])
    assert pooled.difference[1] == pytest.approx(0.01)
    assert pooled.covariance[1, 1] >= 0.999 * within.covariance[1, 1]


def test_an_arm_that_harms_its_own_group_is_retired_though_it_is_harmless_overall():
    guard = np.where(PHONE[:, None], [0.3, 0.27, 0.3], [0.3, 0.33, 0.3])
    result = update(evenly(CROSSED), guards=[Guard(evenly(guard), 0.01)])
    assert result.harmed.tolist() == [[False, True, False]]
    assert not result.weights[:, 1].any()
    assert 1 not in result.rule.arms(CONTEXTS)


def test_a_rule_waits_for_its_guardrails_and_a_person_decides_at_the_end():
    guards = [Guard(evenly(np.full((6, 3), 0.3), units=5), 0.01)]
    result = update(evenly(CROSSED), guards=guards)
    assert (result.verdict, result.waiting) == ("collecting", True)
    assert result.weights[:, 0] == pytest.approx(0.5, abs=0.01)
    last = update(evenly(CROSSED), plan=replace(PLAN, max_days=14), guards=guards)
    assert (last.verdict, last.arm, last.undecided) == ("inconclusive", -1, True)


def test_a_likely_rule_ships_unproved_only_at_the_end():
    cells = evenly(CROSSED, units=24)
    assert update(cells).verdict == "collecting"
    last = update(cells, plan=replace(PLAN, max_days=14))
    assert (last.verdict, last.is_proved) == ("rule", False)


def test_weights_follow_open_windows_and_the_verdict_does_not():
    result = update(evenly(np.full((6, 3), 0.1), units=1), early=evenly(CROSSED))
    assert result.weights.argmax(1).tolist() == np.where(PHONE, 1, 2).tolist()
    assert (result.verdict, that_matter(result)) == ("collecting", [])


def test_the_search_weighs_a_block_as_trying_every_combination_does():
    rng = np.random.default_rng(1)
    count = np.full((4, 6, 3), 300)
    cells = conversions(count, rng.binomial(count, CROSSED))
    found = update(cells, plan=replace(PLAN, min_days=0, max_days=1)).findings.model
    blocks, (own, device) = found.blocks, list(found.likeliest.spreads)
    rows = cells[cells.count.any(-1)]
    # The same model as one row for each period and context, scaled to share one variance.
    scale = blocks.levels.variance / blocks.fit.variance
    rows = at_rates((count / scale).reshape(-1, 3), rows.total / rows.count)
    terms = [np.tile(blocks.in_context(name), (4, 1))[:, None] for name in (own, device)]
    sizes = [[Size(found.prior_sd, 1)], blocks.sizes(device)]
    exact = Model(rows, blocks.fit, list(map(Block, terms, sizes))).integrate_out().log_weight
    for fitted in (found.likeliest, Fitted(blocks, {own: found.prior_sd})):
        weights = fitted.log_weights(device)
        assert weights - weights[0] == pytest.approx(exact - exact[0])


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.integers(0, 2**32),
    st.integers(0, 9),
    st.sampled_from([0, 1, 40, 10**6]),
    st.sampled_from([(0.0, 0.0), (0.0, 1.0), (1e9, 1.0), (-3.0, 1e-3)]),
    st.sampled_from(["earn", "prove", "fixed"]),
)
def test_any_cells_give_weights_that_keep_the_floors(seed, days, units, outcome, method):
    rng = np.random.default_rng(seed)
    (offset, sd), contexts = outcome, rng.integers(-1, 3, (8, 3))
    count = rng.poisson(units * rng.random((days, 8, 4)) ** 3)
    total = sd * rng.normal(count * rng.normal(0, 0.2, (8, 4)), np.sqrt(count))
    squares = total**2 / np.maximum(count, 1) + sd**2 * np.maximum(count - 1, 0)
    cells = Cells(count, total, squares, count * (sd > 0), offset)
    plan = Plan(method, 0.01, max_days=9, control_share=0.1)
    result = update(cells, contexts, plan, active=[True, True, False, True], ordered=[1])
    assert result.weights.sum(1) == pytest.approx(1)
    assert (result.weights[:, 0] >= 0.1 - 1e-9).all()
    assert (result.weights[:, [1, 3]] >= 0.002 - 1e-9).all()
    assert not result.weights[:, 2].any()
    assert 2 not in result.rule.arms(contexts)


@pytest.mark.parametrize(
    ("contexts", "ordered", "cause"),
    [(CONTEXTS[:5], (), "shaped"), (CONTEXTS / 2, (), "whole"), (CONTEXTS, [2], "ordered")],
)
def test_contexts_that_do_not_fit_are_refused(contexts, ordered, cause):
    with pytest.raises(ValueError, match=cause):
        update(evenly(CROSSED), contexts, ordered=ordered)


def test_it_keeps_comparing_arms_until_a_plain_rule_can_ship():
    means = np.where(PHONE[:, None], [0.1, 0.25, 0.1], [0.4, 0.25, 0.25])
    traffic = Traffic(means=means, units_a_day=900, days=21)
    audience = Audience(traffic=traffic, contexts=CONTEXTS, shares=np.where(PHONE, 2, 3))
    plan, rng = Plan(practical_difference=0.03, max_days=21), np.random.default_rng(0)

    def decide(seen):
        return next_step(personalise_seen(plan, audience, seen, rng, 200))

    for _ in range(3):
        run = play_audience(decide, np.full(3, 1 / 3), audience, rng)
        assert (run.verdict, run.arms.tolist()) == ("rule", PHONE.tolist())


def play_shop(method, seed, means, **traffic):
    """Each night's result, at 900 units a day of which two thirds are phones."""
    traffic = Traffic(means=means, units_a_day=900, days=21, **traffic)
    audience = Audience(traffic=traffic, contexts=CONTEXTS, shares=np.where(PHONE, 2, 1))
    plan, rng, nights = Plan(method, 0.02), np.random.default_rng(seed), []

    def decide(seen):
        nights.append(personalise_seen(plan, audience, seen, rng, 200))
        return next_step(nights[-1])

    play_audience(decide, np.full(2, 0.5), audience, rng)
    return nights


@pytest.mark.parametrize(("method", "days"), [("earn", 21), ("prove", 10)])
@pytest.mark.parametrize("seed", range(4))
def test_by_default_a_clear_difference_ships_a_proved_rule(method, days, seed):
    nights = play_shop(method, seed, np.where(PHONE[:, None], [0.09, 0.17], [0.22, 0.12]))
    last = nights[-1]
    assert (last.verdict, last.is_proved, that_matter(last)) == ("rule", True, [(0,)])
    assert last.rule.arms(CONTEXTS).tolist() == PHONE.tolist()
    assert len(nights) <= days


def test_a_shipped_rules_range_covers_its_true_gain():
    means = np.where(PHONE[:, None], [0.1, 0.25], [0.4, 0.25])
    ranges = [play_shop("earn", seed, means)[-1].gain.interval for seed in range(12)]
    assert sum(low < 0.15 / 3 < high for low, high in ranges) >= 10


@pytest.mark.parametrize("seed", range(3))
def test_a_novelty_as_large_as_a_clear_difference_ships_no_rule(seed):
    novelty = np.where(PHONE[:, None], [0, 1.0], [0, 0])
    nights = play_shop("earn", seed, np.tile([0.16, 0.12], (6, 1)), novelty=novelty)
    assert nights[-1].verdict != "rule"


def test_a_first_days_difference_matters_so_far_but_is_not_shown_to_last():
    rates = np.where(PHONE[:, None], [0.09, 0.17], [0.22, 0.12])
    device, country = update(evenly(rates, 1)).influences
    assert (device.differs, device.matters, country.differs) == (True, False, False)


def test_the_command_compares_personalising_with_one_arm():
    arguments = "simulate --effects=-40% --group 40%=50% --days 10 --runs 2 --json"
    found = json.loads(call_command(*arguments.split()))
    assert found["earn, personalised"]["cost"] < found["earn"]["cost"] / 2
    assert found["earn"]["on_a_rule"] == 0


@pytest.mark.parametrize(
    ("group", "cause"), [("100%=5%", "leave some"), ("40%=1%,2%", "each treatment"), ("5", "SHARE")]
)
def test_the_command_names_what_is_wrong_with_a_group(group, cause):
    with pytest.raises(CommandError, match=cause):
        call_command("simulate", "--effects=5%", "--group", group)
