import json
from io import StringIO
from xml.etree import ElementTree

import numpy as np
import pytest
from django.core.management import CommandError, call_command

from benchmarks import baselines
from benchmarks.scenarios import orders, scenario, spread
from experiments.stats import METHODS, Plan, Traffic, simulate
from experiments.stats.simulation.simulations import play_plan
from experiments.stats.simulation.traffic import Sampler


def play(case, method, runs=300, **options):
    return play_plan(case.plan(method), case.traffic, runs, np.random.default_rng(0), **options)


@pytest.mark.parametrize("units", [50, 10**7])
@pytest.mark.parametrize(
    ("shape", "sd"),
    [
        ({}, 0.4),
        ({"kind": "revenue", "sd": 0.9}, 0.9),
        ({"kind": "normal", "sd": 3, "delay": 2}, 3),
    ],
)
def test_drawn_cells_have_the_stated_mean_and_spread(units, shape, sd):
    runs = 10_000
    traffic = Traffic(means=[0.2, 0.2], units_a_day=1, **shape)
    sampler = Sampler(traffic, runs, np.random.default_rng(0))
    (_, total, squares, _), _ = sampler.draw(0, np.arange(runs), np.full((runs, 2), units))
    assert total.mean() / units == pytest.approx(0.2, abs=0.01)
    assert total.std() / units**0.5 == pytest.approx(sd, rel=0.1)
    assert squares.mean() / units == pytest.approx(sd**2 + 0.04, rel=0.05)


def test_an_even_split_costs_half_the_gap_until_its_verdict_and_nothing_after():
    traffic = Traffic(means=[0.1, 0.2], units_a_day=1000, days=20)
    fractions = []
    plan = Plan("fixed", 0.02, required_units=4750)
    (result,) = simulate([plan], traffic, 20, progress=fractions.append)
    assert (result.median_days, result.wrong_choice, result.verdicts["winner"]) == (14, 0, 1)
    assert result.cost_by_day == pytest.approx([50 * min(day, 14) for day in range(1, 21)])
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1


def test_a_delay_holds_the_verdict_by_that_many_days():
    case = scenario("", [0.1, 0.2], 1000, 30, 0.02, delay=9)
    assert (play(case, "prove", 20).days >= 10).all()


def test_a_large_test_gets_fewer_runs_and_updates():
    traffic = Traffic(means=np.linspace(0.04, 0.05, 100), units_a_day=50_000, days=200)
    (result,) = simulate([Plan("fixed", 0.001, max_days=200)], traffic)
    assert result.runs < 200
    assert result.update_days > 1
    assert result.cost == pytest.approx(0.005 * 50_000 * 200)


def test_earn_costs_under_half_of_the_period_weighted_bandit_and_still_decides():
    case = scenario("", spread(np.random.default_rng(1), 400, 5, 0.05), 8000, 56, 0.0025)
    peer = baselines.play_baseline(
        baselines.period_weighted, case.traffic, 400, np.random.default_rng(0)
    )
    earn = play(case, "earn", 400)
    assert earn.cost.mean() < 0.5 * peer.cost.mean()
    assert (earn.verdict == "inconclusive").mean() < 0.4


def test_earn_settles_a_clear_case_within_three_weeks():
    earn = play(scenario("", [0.010, 0.007, 0.018, 0.011], 3000, 56, 0.001), "earn")
    assert np.median(earn.days) <= 18
    assert (earn.arm == 2).mean() > 0.98


@pytest.mark.parametrize("shape", [{"spike": 1.8, "growth": 2}, orders(0.05, 1.5)])
def test_equal_arms_seldom_give_a_winner(shape):
    case = scenario("", [0.05] * 3, 6000, 30, 0.01, start_days=[0, 0, 10], **shape)
    assert (play(case, "prove", 500).verdict == "winner").mean() <= 0.05


def test_a_better_arm_added_late_is_found():
    case = scenario("", [0.05, 0.05, 0.065], 4000, 40, 0.005, start_days=[0, 0, 10], growth=0.6)
    assert (play(case, "earn").arm == 2).mean() > 0.95


def test_the_lectures_pool_of_stocks_finds_the_better_strategy_though_profits_are_negative():
    case = scenario("", [-8, -2], 100, 60, 3, kind="normal", sd=40)
    assert (play(case, "thompson").arm == 1).mean() > 0.95


@pytest.mark.parametrize(("rate", "low", "high"), [(0.28, 0, 0.01), (0.3, 0.9, 1)])
def test_a_winning_arm_ships_only_if_it_does_no_harm(rate, low, high):
    case = scenario("", [0.05, 0.07], 4000, 56, 0.005)
    guard = Traffic(means=[0.3, rate], units_a_day=4000)
    assert low <= (play(case, "earn", guards=[(guard, 0.01)]).arm == 1).mean() <= high


def command(*arguments):
    output = StringIO()
    call_command("simulate", "--runs=10", "--days=10", *arguments, stdout=output)
    return output.getvalue()


def test_the_command_compares_all_methods_with_progress_and_a_chart(tmp_path, capsys):
    table = command(f"--chart={tmp_path / 'cost.svg'}")
    assert [line.split()[0] for line in table.splitlines()[5:12]] == list(METHODS)
    assert "Simulating" in capsys.readouterr().err
    chart = ElementTree.parse(tmp_path / "cost.svg").getroot()
    assert {method.label for method in METHODS.values()} <= set(chart.itertext())


def test_the_command_takes_relative_and_absolute_effects():
    arguments = ("--baseline=10%", "--effects=-50%,0.01", "--units-a-day=300", "--method=fixed")
    (result,) = json.loads(command(*arguments, "--json"))
    assert result["cost"] == pytest.approx(1000 * (0.01 + 0.06))


@pytest.mark.parametrize(
    ("change", "first_gaps"),
    [
        (["--novelty=40%", "--half-life=1"], [0.04, 0.02, 0.01]),
        (["--weekend=35%", "--launch-day=Saturday"], [0.025, 0.025, 0.01]),
        (["--weekdays=70%,0,0,0,0,0,0"], [0.06, 0.01, 0.01]),
    ],
)
def test_the_command_plays_novelty_and_weekdays(change, first_gaps):
    arguments = ("--baseline=10%", "--effects=0", "--units-a-day=200", "--method=fixed")
    (result,) = json.loads(command(*arguments, *change, "--json"))
    assert result["cost_by_day"][:3] == pytest.approx(100 * np.cumsum(first_gaps))


@pytest.mark.parametrize(
    ("argument", "named"),
    [
        ("--arms=1", "--arms"),
        ("--baseline=2", "--baseline"),
        ("--effects=a", "--effects"),
        ("--units-a-day=-5", "--units-a-day"),
        ("--kind=revenue", "--sd"),
        ("--min-days=11", "--min-days"),
        ("--set=speed=1", "speed"),
        ("--set=epsilon=7", "epsilon"),
        ("--novelty=1%,2%", "--novelty"),
        ("--novelty=-150%", "--novelty"),
        ("--half-life=0", "--half-life"),
        ("--weekdays=1%,2%", "--weekdays"),
        ("--weekend=-300%", "--weekend"),
        ("--launch-day=someday", "--launch-day"),
        ("--chart=cost.png", "--chart"),
    ],
)
def test_the_command_names_a_bad_option(argument, named):
    with pytest.raises(CommandError, match=named):
        command(argument)
