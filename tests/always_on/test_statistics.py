import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from experiments.stats import Cells, Guard, Plan, review
from experiments.stats.always_on.falls import Lateness
from experiments.stats.always_on.filters import JUMPS_SHARE, SPEEDS, Filters
from experiments.stats.always_on.memory import MOST_ROWS, WITNESSES

PLAN = Plan(method="always_on", practical_difference=0.002)


def rates_of(count, hits):
    return Cells(count, hits, hits, hits)


class Feed:
    """Many runs of one test, updated each hour."""

    def __init__(self, arms, runs=12, units=4_000):
        self.rng, self.units = np.random.default_rng(3), units
        self.weights = np.full((runs, arms), 1 / arms)
        self.count, self.hits = np.zeros((2, runs, 0, arms))

    def play(self, rates, updates=1, **options):
        for _ in range(updates):
            count = self.rng.multinomial(self.units, self.weights)[:, None]
            self.count = np.hstack([self.count, count])
            self.hits = np.hstack([self.hits, self.rng.binomial(count, rates)])
            cells, days = rates_of(self.count, self.hits), self.count.shape[1] / 24
            self.review = review(PLAN, cells, days, self.rng, 200, **options)
            self.weights = self.review.weights
        return self.weights.mean(0)


def test_a_leader_that_collapses_loses_its_traffic_within_two_updates():
    feed = Feed(3)
    assert feed.play([0.15, 0.10, 0.08], 40)[0] > 0.97
    assert feed.play([0.02, 0.10, 0.08])[0] < 0.65
    feed.play([0.02, 0.10, 0.08])
    assert feed.weights[:, 0].max() < 0.05


def test_a_fall_that_all_arms_share_leaves_the_leader_in_the_lead():
    feed = Feed(3, units=20_000)
    feed.play([0.15, 0.10, 0.08], 30)
    assert feed.play([0.05, 0.033, 0.027])[0] > 0.75
    assert feed.play([0.05, 0.033, 0.027], 3)[0] > 0.9


def test_levels_that_swing_with_the_weights_do_not_fool_it():
    count = np.array([[9_000, 1_000], [1_000, 9_000]] * 10)
    hits = count * np.array(
        [[0.20, 0.24], [0.02, 0.024]] * 10
    )  # pooled, the first looks far better
    found = review(PLAN, rates_of(count, hits), 20, np.random.default_rng(0))
    assert (found.leader, found.verdict, found.arm) == (1, "collecting", -1)
    assert found.weights[1] > 0.8


def test_it_has_no_end():
    count = np.full((100, 2), 5_000)
    found = review(PLAN, rates_of(count, count * [0.05, 0.1]), 400, np.random.default_rng(0))
    assert (found.verdict, found.arm, found.progress) == ("collecting", -1, 0)
    assert found.chance_best[1] == pytest.approx(1)


@pytest.mark.parametrize(("units", "least", "most"), [(1_000, 0.1, 0.5), (500_000, 0.001, 0.02)])
def test_a_new_arm_gets_enough_traffic_to_be_judged_and_no_more(units, least, most):
    count = np.tile([units / 2, units / 2, 0], (20, 1))
    found = review(PLAN, rates_of(count, count * [0.1, 0.05, 0]), 20, np.random.default_rng(0))
    assert least < found.weights[2] < most


def test_an_arm_that_only_converts_sooner_does_not_take_the_traffic():
    count = np.full((30, 2), 10_000)
    age = np.arange(30, 0, -1)[:, None] - 0.5
    hits = count * [0.05, 0.06] * np.where(age < 10, 1 - np.exp(-age / [0.3, 3]), 1)
    early = rates_of(count, hits)
    found = review(PLAN, early[:20], 30, np.random.default_rng(0), early=early)
    assert found.weights[1] > 0.8


def test_a_starved_arm_whose_outcomes_come_late_is_not_thought_to_have_fallen():
    count = np.tile([2_000, 20_000], (72, 1))
    age = np.arange(72, 0, -1)[:, None] - 0.5
    early = rates_of(count, count * [0.12, 0.1] * (1 - np.exp(-age / [5, 0.1])))
    found = review(PLAN, early[:48], 3, np.random.default_rng(0), early=early)
    assert found.weights[0] > 0.6


def test_a_metric_that_may_yet_be_taken_back_steers_by_closed_windows_alone():
    count = np.full((20, 2), 5_000)
    early = rates_of(count, count * np.repeat([[0.1, 0.07], [0.1, 0.5]], 10, 0))
    plan, rng = Plan("always_on", 0.002, steers_early=False), np.random.default_rng(0)
    assert review(plan, early[:10], 20, rng, early=early).weights[0] > 0.9


def test_a_lag_that_is_usual_in_the_newest_row_raises_no_doubt():
    count = np.tile([[5_000, 5_000]] * 10 + [[9_990, 10]] * 10, 1)
    hits = count * [0.1, 0.07]
    hits[-1] /= 10
    early, rng = rates_of(count, hits), np.random.default_rng(0)
    assert review(PLAN, early[:5], 1, rng, early=early).weights[0] < 0.8
    assert (
        review(PLAN, early[:5], 1, rng, early=early, lateness=Lateness(usual_lag=2.4)).weights[0]
        > 0.95
    )


@pytest.mark.parametrize(("higher_is_better", "leader"), [(True, 1), (False, 0)])
@pytest.mark.parametrize("mean", [3.0, 0.0, -3.0, 5_000.0])
def test_amounts_of_any_level_and_direction(mean, higher_is_better, leader):
    count, means = np.full((12, 2), 4_000), np.array([mean, mean + 0.5])
    cells = Cells(count, count * means, count * (means**2 + 25), count)
    plan = Plan("always_on", 0.1, higher_is_better=higher_is_better)
    assert review(plan, cells, 12, np.random.default_rng(0)).weights[leader] > 0.9


def test_what_it_reads_is_bounded_and_the_first_arm_may_be_retired():
    count = np.zeros((3_000, 300))
    count[:, -2:] = count[:, 0:1] = 300
    hits = count * np.append(np.full(299, 0.05), 0.07)
    active = np.arange(300) >= 298
    found = review(PLAN, rates_of(count, hits), 125, np.random.default_rng(0), active=active)
    assert found.look.cells.count.shape == (MOST_ROWS, 2 + WITNESSES)
    assert 0 in found.look.memory.columns
    assert found.leader == 299
    assert found.weights[active].sum() == pytest.approx(1)
    assert found.chance_best[299] > 0.9


def test_guardrails_compare_with_the_first_live_arm():
    count = np.full((10, 3), 5_000)
    guard = Guard(rates_of(count, count * [0.9, 0.5, 0.3]), 0.02)
    cells, rng = rates_of(count, count * [0.1, 0.1, 0.2]), np.random.default_rng(0)
    found = review(PLAN, cells, 10, rng, active=[False, True, True], guards=[guard])
    assert found.active.tolist() == [False, True, False]
    assert found.weights.tolist() == [0, 1, 0]


def test_with_no_jump_a_step_is_the_textbook_update(monkeypatch):
    monkeypatch.setattr("experiments.stats.always_on.filters.MOST_HAZARD", 1e-300)
    information, score = 50 * np.array([[1.0, -1], [-1, 1]]), np.array([4.0, -4])
    after = Filters.starting(np.array([0.3, 0.3])).step(information, score, np.ones(2))
    prior = 0.09 + (1 - JUMPS_SHARE) * SPEEDS**2
    difference = (4 / 50) * 2 * prior / (2 * prior + 1 / 50)
    assert after.mean[:, 0] - after.mean[:, 1] == pytest.approx(difference)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(0, 12), st.integers(1, 5), st.sampled_from([0, 0.02, 1]))
def test_weights_are_always_servable(seed, rows, arms, rate):
    rng = np.random.default_rng(seed)
    count = rng.integers(0, 2, (rows, arms)) * rng.integers(0, 10**5, (rows, arms))
    early = rates_of(count, rng.binomial(count, rate * rng.random((rows, arms))))
    active = np.append(rng.random(arms - 1) < 0.7, True)
    found = review(PLAN, early[: rows // 2], rows, rng, 100, early=early, active=active)
    assert found.weights.sum() == pytest.approx(1)
    assert ((found.weights > 0) == active).all()
    assert found.chance_best.sum() == pytest.approx(1)
