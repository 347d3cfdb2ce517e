"""Verdicts, lifts and sentences when an effect changes with time."""

import json
from dataclasses import asdict, replace
from datetime import UTC, date, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.changing_effects import is_false_winner
from benchmarks.changing_scenarios import SATURDAY, WEEKEND, by_weekday, changing, fading
from experiments.stats import METHODS, Cells, Guard, Plan, Times, Traffic
from experiments.stats.simulation.simulations import is_wrong, play_plan
from tests.stats.made_up import at_rates, conversions, look, results

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
A_SATURDAY = datetime(2026, 3, 7, tzinfo=UTC)
DAYS = np.arange(14)
FADED = -0.05 + 0.3 * 0.5 ** (DAYS / 2)
WEEKLY = np.array([-0.17, -0.1, -0.1, -0.1, -0.1, 0.2, 0.02])[(DAYS + SATURDAY) % 7]
TRAPS = {
    "new and exciting": changing("", [-0.05], **fading(0.3, 2)),
    "resisted at first": changing("", [0.08], **fading(-0.25, 1.5)),
    "resisted, and then no better": changing("", [0], **fading(-0.35, 1.8)),
    "better at weekends": changing("", [-0.05], **by_weekday(0.25 * WEEKEND, SATURDAY)),
    "worse at weekends": changing("", [0.06], **by_weekday(-0.25 * WEEKEND, SATURDAY)),
    "equal over a week": changing("", [0], **by_weekday(0.2 * WEEKEND, SATURDAY)),
}


def with_lifts(lifts, units=100_000):
    """A period for each relative lift, over a control at 5%. `units` are each arm's."""
    rates = 0.05 * (1 + np.outer(lifts, [0, 1]))
    return at_rates(np.ones(rates.shape) * np.reshape(units, (-1, 1)), rates)


@pytest.mark.parametrize("method", ["earn", "prove", "fixed"])
@pytest.mark.parametrize("trap", TRAPS)
def test_novelty_and_weekends_do_not_choose_the_winner(trap, method):
    case = TRAPS[trap]
    played = play_plan(case.plan(method), case.traffic, 200, np.random.default_rng(0))
    assert is_false_winner(played).mean() <= 0.05
    # `fixed` is sized to miss half of the lifts that are only just practical.
    if method != "fixed" or case.traffic.truth.argmax() == 0:
        assert is_wrong(played.chosen_shortfall, case.practical_difference).mean() <= 0.1


@pytest.mark.parametrize("method", METHODS)
def test_no_method_names_a_winner_whose_effect_has_faded(method):
    cells = with_lifts(0.6 * 0.5 ** (DAYS / 2), units=500_000)
    assert look(cells, method, 14, ps=0.0025, steady=True).verdict == "winner"
    assert look(cells, method, 14, ps=0.0025).verdict != "winner"


@pytest.mark.parametrize("method", [name for name in METHODS if METHODS[name].textbook])
def test_textbook_methods_keep_their_textbook_weights(method):
    cells = with_lifts(FADED, units=5_000)
    assert (look(cells, method, 14).weights == look(cells, method, 14, steady=True).weights).all()


@pytest.mark.parametrize("half_life", [0.5, 1, 2, 3])
@pytest.mark.parametrize("start", [-0.4, 0.4])
def test_the_lift_that_is_shown_is_the_one_that_lasts(half_life, start):
    summary = results(with_lifts(0.1 + start * 0.5 ** (DAYS / half_life)), days=14)
    low, high = summary.arms[1].relative_lift_interval
    assert low < 0.1 < high
    assert summary.arms[1].relative_lift == pytest.approx(0.1, abs=0.02)
    assert [change.kind for change in summary.changes] == ["fading" if start > 0 else "growing"]


@given(seed=st.integers(0, 2**32), days=st.integers(10, 20), known=st.booleans())
def test_any_weekday_pattern_from_any_launch_day_gives_the_whole_weeks_lift(seed, days, known):
    rng = np.random.default_rng(seed)
    pattern, units, first = rng.uniform(-0.3, 0.3, 7), rng.uniform(1e7, 5e7, 7), rng.integers(7)
    weekday = (np.arange(days) + first) % 7
    launched = datetime(2026, 3, 2 + first, tzinfo=UTC) if known else None
    summary = results(with_lifts(pattern[weekday], units[weekday]), days=days, launched=launched)
    assert summary.arms[1].lift == pytest.approx(
        0.05 * np.average(pattern, weights=units), abs=2e-4
    )


@given(
    seed=st.integers(0, 2**32),
    method=st.sampled_from(list(METHODS)),
    days=st.sampled_from([0.1, 3, 8.4, 30]),
    max_days=st.sampled_from([0.25, 4, 56]),
    units=st.sampled_from([3, 1000, 10**10]),
)
def test_any_times_give_finite_results_that_mirror_when_lower_is_better(
    seed, method, days, max_days, units
):
    rng = np.random.default_rng(seed)
    count = units * rng.choice([0, 1, 1, 20], (rng.integers(1, 30), rng.integers(2, 5)))
    cells = conversions(count, rng.binomial(count, rng.uniform(0.02, 0.3, count.shape)))
    negated = Cells(cells.count, -cells.total, cells.total_squares, cells.nonzero)
    plan = Plan(method, 0.005, min_days=0, max_days=max_days)
    options = {"days": days, "draws": 200, "launched": A_SATURDAY.replace(hour=seed % 24)}

    summary = results(cells, plan=plan, **options)
    mirrored = results(negated, plan=replace(plan, higher_is_better=False), **options)

    if plan.rules.textbook and summary.verdict.kind != "collecting":
        assert look(cells, plan=plan, steady=True, **options).verdict != "collecting"
    json.dumps(asdict(summary), allow_nan=False, default=date.isoformat)
    lifts = [-(arm.lift or 0) for arm in mirrored.arms]
    assert [arm.lift or 0 for arm in summary.arms] == pytest.approx(lifts, abs=1e-6)


def test_a_simulation_that_updates_once_a_week_still_doubts_a_novelty():
    case = TRAPS["new and exciting"]
    played = play_plan(case.plan("prove"), case.traffic, 100, np.random.default_rng(0), every=7)
    assert is_false_winner(played).mean() <= 0.05


def test_a_steady_effect_is_shown_as_measured_and_gets_no_sentence():
    summary = results(with_lifts([0.1] * 14), days=14)
    assert summary.arms[1].relative_lift == pytest.approx(0.1, abs=0.002)
    assert (summary.verdict.kind, summary.changes) == ("winner", ())


def test_the_sentences_say_how_a_lift_has_changed():
    (fades,) = results(with_lifts(FADED, 10**7), days=14).changes
    assert (fades.arm, fades.text) == (
        "arm1",
        "Arm 1 is fading: its lift was about +25% on its first day, and is settling near -6%. "
        "The results count only what lasts.",
    )
    (weekly,) = results(with_lifts(WEEKLY, 10**6), days=14, launched=A_SATURDAY).changes
    assert (weekly.kind, weekly.text) == (
        "weekday",
        "Arm 1 depends on the weekday: its lift runs from about -17% on Mondays to +20% on "
        "Saturdays. The results count a whole week.",
    )
    (undated,) = results(with_lifts(WEEKLY, 10**6), days=14).changes
    assert "of each week" in undated.text


def test_each_day_has_its_own_lift_and_range():
    by_day = results(with_lifts(FADED.repeat(24), 5_000), days=14, launched=A_SATURDAY).by_day
    assert [(one.day, one.date) for one in by_day] == [(n + 1, date(2026, 3, 7 + n)) for n in DAYS]
    assert [one.lifts[1][0] / one.control_mean for one in by_day] == pytest.approx(FADED, abs=1e-3)
    _, low, high = by_day[-1].lifts[1]
    assert high - low == pytest.approx(2 * 1.96 * (2 * 0.05 * 0.95 / 120_000) ** 0.5, rel=0.03)


def test_thin_traffic_is_shown_by_the_week():
    by_day = results(with_lifts([0.1] * 20, units=50), days=20).by_day
    assert [(one.day, one.days) for one in by_day] == [(1, 7), (8, 7), (15, 6)]


def test_an_arm_added_late_has_its_own_novelty():
    age = np.arange(-14, 10)
    late = np.where(age >= 0, 0.05 * (0.95 + 0.4 * 0.5 ** (abs(age) / 2)), 0)
    rates = np.column_stack([np.full((24, 2), 0.05), late])
    summary = results(at_rates(200_000 * (rates > 0), rates), days=24)
    assert summary.arms[2].relative_lift == pytest.approx(-0.05, abs=0.02)
    assert [(change.kind, change.arm) for change in summary.changes] == [("fading", "arm2")]


def test_a_pause_moves_the_weekdays_on():
    calendar = np.array([0, 1, 2, 3, 4, 7, 8, 9, 10, 11, 12, 13.0])  # paused for one weekend
    times = Times(calendar, np.ones(12), np.arange(12.0)[:, None].repeat(2, 1))
    cells = with_lifts(0.3 * WEEKEND[calendar.astype(int) % 7], units=10**6)
    assert results(cells, days=12, times=times).arms[1].relative_lift == pytest.approx(0, abs=0.005)


@pytest.mark.parametrize("method", ["earn", "prove"])
def test_a_test_set_to_last_hours_answers_for_those_hours(method):
    plan = Plan(method, 0.0025, min_days=0.1, max_days=0.25)
    cells = with_lifts([0.1] * 5, units=15_000)
    summary = results(cells, days=5 / 24, plan=plan)
    assert summary.verdict.kind == "winner"
    assert summary.changes[0].text.startswith("These results hold for the 5 hours that they cover.")
    assert look(cells, days=5 / 24, plan=replace(plan, max_days=56)).verdict == "collecting"


def test_a_test_of_five_days_answers_for_its_last_day():
    plan = Plan("prove", 0.0025, min_days=5, max_days=5)
    assert look(with_lifts([0.1] * 5), days=5, plan=plan).verdict == "winner"
    assert look(with_lifts([0.5, 0.2, 0.05, -0.02, -0.05]), days=5, plan=plan).arm == 0


def test_a_mailing_whose_units_all_came_on_one_day_gets_its_verdict():
    summary = results(with_lifts([0.1] * 8, units=[100_000] + [0] * 7), days=8)
    assert summary.verdict.kind == "winner"
    assert [change.kind for change in summary.changes] == ["short"]


@pytest.mark.parametrize(
    ("days_to_size", "max_days", "delay", "ends"),
    [
        (3, 56, 0, 3),
        (7, 56, 0, 7),
        (8, 56, 0, 14),
        (14, 56, 0, 14),
        (15, 56, 0, 21),
        (9, 12, 0, 12),
        (9, 56, 3, 17),
    ],
)
def test_fixed_ends_on_whole_weeks_when_it_runs_longer_than_one(
    days_to_size, max_days, delay, ends
):
    plan = Plan("fixed", 0.01, max_days=max_days, required_units=5000 * days_to_size - 1000)
    traffic = Traffic(means=[0.05, 0.1], units_a_day=10_000, days=max_days, delay=delay)
    played = play_plan(plan, traffic, 10, np.random.default_rng(0))
    assert (played.days == ends).all()
    assert (played.verdict == "winner").all()


def test_the_days_remaining_of_fixed_reach_to_the_end_of_the_week():
    plan = Plan("fixed", 0.01, required_units=9000)
    for days in (4, 10):
        summary = results(with_lifts([0.3] * days, units=1000), days=days, plan=plan)
        assert summary.days_remaining == 14 - days


def test_a_novelty_cannot_hide_a_guardrails_harm():
    winning = with_lifts([0.5] * 7)
    hidden = [Guard(with_lifts(-0.1 + 0.3 * 0.5 ** (DAYS[:7] / 3)), 0.0025)]
    assert look(winning, days=7, guards=hidden, steady=True).verdict == "winner"
    assert look(winning, days=7, guards=hidden).waiting
    harmless = [Guard(with_lifts([0] * 14), 0.0025)]
    assert look(with_lifts([0.5] * 14), days=14, guards=harmless).verdict == "winner"


def test_traffic_plays_novelty_and_weekdays_around_the_lasting_means():
    traffic = Traffic(
        means=[0.1, 0.2],
        units_a_day=600,
        novelty=[0, 0.5],
        weekday_effects=[[0] * 7, [0] * 6 + [0.6]],
        weekday_units=[1] * 5 + [0.5] * 2,
        launch_weekday=SATURDAY,
    )
    means = np.array([traffic.means_at(day)[0, 1] for day in range(56)])
    assert traffic.units[:3].tolist() == [350, 350, 700]
    assert means[[0, 2]] == pytest.approx([0.2 * (1.5 - 0.05), 0.2 * (1.25 - 0.05)])
    assert np.average(means[-7:], weights=traffic.units[-7:]) == pytest.approx(0.2)


@pytest.mark.parametrize(
    "setting",
    [
        {"novelty": [0.3]},
        {"novelty": [0, -1]},
        {"novelty": [0, np.nan]},
        {"half_life": 0},
        {"weekday_effects": [0.1] * 7},
        {"weekday_units": [1] * 6},
        {"launch_weekday": 7},
    ],
)
def test_a_bad_change_is_named(setting):
    with pytest.raises(ValueError, match=f"^{next(iter(setting))} "):
        Traffic(means=[0.1, 0.1], units_a_day=100, **setting)
