"""`analyze` on broken values, and on days that disagree."""

import numpy as np
import pytest

from benchmarks.day_spread import p_values
from experiments.stats.estimation.day_spread import DaySpread
from experiments.transfer.finished_tests.verdicts import analyze
from experiments.transfer.reading.options import Question


@pytest.fixture
def run(tmp_path):
    def run(header, rows, **options):
        path = tmp_path / "test.csv"
        path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
        return analyze(path, Question(arm="arm", metric="y", **options)).results

    return run


def orders(count, damage):
    """Green earns 30% less."""
    control, green = np.random.default_rng(5).lognormal(3.4, 0.6, (2, 2_000)) * [[1], [0.7]]
    green[:count] = damage(green[:count])
    return {"control": control, "green": green}


def unit_rows(arms):
    return [(arm, value) for arm, values in arms.items() for value in values]


@pytest.mark.parametrize(("count", "damage"), [(6, lambda y: y + 1.8e12), (100, lambda y: y * 100)])
def test_broken_values_withhold_the_verdict_until_they_are_ruled_on(run, count, damage):
    rows = unit_rows(orders(count, damage))
    results = run("arm,y", rows)
    in_control, found = results.health[0].values[0].units
    assert (results.verdict.kind, in_control) == ("inconclusive", 0)
    assert 0.98 * count <= found <= count  # the cheapest orders in cents look like dear ones
    assert results.arms[1].chance_best < 0.01
    assert run("arm,y", rows, no_cap=True).verdict.kind == "inconclusive"

    results = run("arm,y", rows, extremes="wrong")
    assert (results.verdict.kind, results.health) == ("keep_control", ())
    assert results.arms[1].relative_lift == pytest.approx(-0.3, abs=0.03)
    assert run("arm,y", rows, extremes="bots").arms[1].units == 2_000 - found
    assert run("arm,y", rows, extremes="real").verdict.kind == "winner"


def test_broken_values_in_totals_show_in_the_deviations(run):
    arms = orders(100, lambda y: y * 100)
    rows = [(arm, len(y), y.sum(), y.std(ddof=1)) for arm, y in arms.items()]
    assert run("arm,n,y,s", rows, count="n", sd="s").verdict.kind == "inconclusive"
    assert run("arm,n,y,s", rows, count="n", sd="s", extremes="real").verdict.kind == "winner"


def daily_rows(differences):
    return [
        (f"2026-03-{day:02}", arm, 100_000, 5_000 + gain)
        for day, difference in enumerate(differences, 1)
        for arm, gain in (("a", 0), ("b", difference))
    ]


def test_days_that_disagree_get_the_error_of_a_paired_test(run):
    swings = np.random.default_rng(0).standard_normal(29)
    # t = 1.56 on 28 degrees of freedom, for which tables give p = 0.13.
    differences = np.rint(1_000 * ((swings - swings.mean()) / swings.std(ddof=1) + 1.56 / 29**0.5))
    results = run("date,arm,n,y", daily_rows(differences.astype(int)), count="n")
    arm = results.arms[1]
    assert (results.verdict.kind, arm.p_value) == ("inconclusive", pytest.approx(0.13, abs=0.003))
    margin = 2.048 * 0.01 / 29**0.5
    assert arm.lift_interval == pytest.approx((arm.lift - margin, arm.lift + margin), abs=3e-5)
    assert arm.relative_lift_interval[0] < 0
    assert arm.chance_best == pytest.approx(0.93, abs=0.02)
    assert results.health[0].check == "days_disagree"


def test_days_that_agree_keep_the_error_of_their_units(run):
    rows = daily_rows([100, 180, 130])
    by_day, pooled = (run("date,arm,n,y", rows, count="n", no_date=no) for no in (False, True))
    assert by_day.arms[1].p_value == pytest.approx(pooled.arms[1].p_value)
    assert (by_day.verdict.kind, by_day.health) == ("winner", ())


@pytest.mark.parametrize(("freedom", "t"), [(1, 12.706), (2, 4.303), (10, 2.228), (1_000, 1.962)])
def test_students_t_matches_its_tables(freedom, t):
    spread = DaySpread(4, freedom)
    assert spread.p_value(2 * t) == pytest.approx(0.05, abs=1e-4)
    assert spread.widening(0.05) * 1.96 == pytest.approx(2 * t, rel=1e-3)


def test_swinging_days_name_a_false_winner_about_as_often_as_alpha():
    rng = np.random.default_rng(1)
    allowed, plain = np.less([p_values(7, 4, 0, False, rng) for _ in range(400)], 0.05).mean(0)
    assert allowed < 0.09  # 0.05 and over three standard errors
    assert plain > 0.5
