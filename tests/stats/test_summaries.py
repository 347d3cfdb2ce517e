import re

import numpy as np
import pytest
from scipy import stats

from experiments.stats import Cells, Guard, Plan, compare, summarise
from experiments.stats.results import Observed
from tests.stats.made_up import at_rates, look, observed, results

WON = at_rates([[40_000] * 2], [0.05, 0.06])


def test_before_any_data_the_result_is_collecting_with_no_figures():
    summary = results(Cells(*np.zeros((4, 0, 2))), days=0)
    assert summary.verdict.text == "Collecting: no units have been enrolled yet."
    assert [(arm.chance_best, arm.weight, arm.lift) for arm in summary.arms] == [
        (0.5, 0.5, None)
    ] * 2
    assert (summary.progress, summary.days_remaining, summary.cost) == (0, None, None)


@pytest.mark.parametrize(("higher", "rates"), [(True, [0.05, 0.06]), (False, [0.05, 0.04])])
def test_a_winners_sentence_gives_its_lift_and_interval(higher, rates):
    plan = Plan("prove", 0.005, higher_is_better=higher)
    text = results(at_rates([[40_000] * 2], rates), plan=plan).verdict.text
    pattern = r"Ship Arm 1: it beats the control by ([\d.]+)% \(([\d.]+) to ([\d.]+)%\)\."
    lift, low, high = map(float, re.fullmatch(pattern, text).groups())
    assert 10 < low < lift < 20 < high < 30


def test_no_other_sentence_claims_a_lift():
    close = at_rates([[200_000] * 2], [0.05, 0.0512])
    assert "not proved to beat the control" in results(close).verdict.text
    assert "no lift is claimed" in results(close, "epsilon_greedy", 56, ps=1e-4).verdict.text


@pytest.mark.parametrize(("rate", "clears_zero"), [(0.0512, False), (0.0516, True)])
def test_a_best_bet_says_why_a_range_above_zero_is_no_proof(rate, clears_zero):
    summary = results(at_rates([[200_000] * 2], [0.05, rate]))
    assert summary.verdict.kind == "best_bet"
    assert (summary.arms[1].lift_interval[0] > 0) == clears_zero
    assert ("Its range clears zero, but" in summary.verdict.text) == clears_zero


def test_a_lead_that_looks_sure_says_what_the_test_waits_for():
    summary = results(at_rates([[200_000] * 2], [0.05, 0.0516]), "prove", ps=0.001)
    assert summary.arms[1].chance_best > 0.95
    assert summary.verdict.text.endswith("needs more evidence that the lead will last.")


def test_a_name_that_is_a_phrase_is_quoted():
    plan = Plan("prove", 0.005)
    arms = [Observed(key="a", name="Old"), Observed(key="b", name="Get your evenings back")]
    text = summarise(plan, look(WON, plan=plan), WON, arms=arms, days=9).verdict.text
    assert text.startswith("Ship “Get your evenings back”: it beats")


def test_a_held_verdict_names_no_arm_and_says_why():
    verdict = results(WON, held="the split is wrong").verdict
    assert (verdict.kind, verdict.arm) == ("collecting", None)
    assert "the split is wrong" in verdict.text


def test_the_sentence_says_when_it_waits_on_guardrails_and_when_a_person_decides():
    guards = [Guard(at_rates([[100] * 2], 0.3), 0.01)]
    waiting, undecided = (results(WON, days=days, guards=guards) for days in (9, 56))
    assert waiting.waiting
    assert waiting.verdict.text.startswith("Waiting on guardrails: Arm 1 leads")
    assert (undecided.undecided, undecided.verdict.arm) == (True, None)
    assert undecided.verdict.text.startswith("Your decision")


def test_the_leader_of_many_close_arms_is_shown_with_a_smaller_lift_than_it_measured():
    cells = at_rates([[5000] * 8], [0.05, 0.056, 0.049, 0.051, 0.047, 0.052, 0.05, 0.048])
    leader = compare(cells, observed(cells))[1]
    assert leader.difference == pytest.approx(0.006)
    assert leader.lift_interval[0] < 0 < leader.lift < 0.003


def test_relative_lift_is_against_the_controls_level_in_the_arms_own_periods():
    cells = at_rates([[90_000, 0], [90_000, 90_000]], [[0.4, 0], [0.1, 0.12]])
    assert compare(cells, observed(cells), plain=True)[1].relative_lift == pytest.approx(0.2)


def test_the_p_value_is_the_two_sided_normal_tests():
    summary = results(at_rates([[5000] * 2], [0.05, 0.058]))
    expected = stats.chi2_contingency([[250, 4750], [290, 4710]], correction=False).pvalue
    assert summary.arms[1].p_value == pytest.approx(expected, rel=0.1)


def test_the_cost_counts_the_units_served_the_worse_arm():
    summary = results(at_rates([[50_000, 50_000], [10_000, 90_000]], [0.05, 0.07]))
    assert summary.cost == pytest.approx(1200, rel=0.02)


def test_days_remaining_follow_the_pace_of_the_evidence():
    def after(days, method="prove", **settings):
        cells = at_rates([[500] * 2] * days, [0.05, 0.07])
        return results(cells, days=days, plan=Plan(method, 0.005, **settings))

    early = after(4)
    assert 0 < early.progress < 1
    assert after(4 + int(early.days_remaining)).verdict.kind == "winner"
    assert after(4 + int(early.days_remaining) // 2).verdict.kind == "collecting"
    assert after(4, "fixed", required_units=3500).days_remaining == 3
    assert after(4, "fixed", required_units=10**6).days_remaining == 52
