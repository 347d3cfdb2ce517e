import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from experiments.transfer.finished_tests.verdicts import analyze
from experiments.transfer.reading import table as tables
from experiments.transfer.reading.errors import BadRowsError, FileError
from experiments.transfer.reading.options import Question


@pytest.fixture
def run(tmp_path):
    def run(text, arm="arm", metric="y", **question):
        (tmp_path / "test.csv").write_text(text)
        return analyze(tmp_path / "test.csv", Question(arm=arm, metric=metric, **question))

    return run


def figures(analysis):
    return [(arm.key, arm.units, arm.total) for arm in analysis.results.arms]


def units(**arms):
    return "arm,y\n" + "".join(f"{arm},{y}\n" for arm, values in arms.items() for y in values)


def test_the_three_shapes_of_one_test_agree(run, monkeypatch):
    monkeypatch.setattr(tables, "BLOCK_CHARACTERS", 4_000)
    outcomes = {"new": [1] * 80 + [0] * 420, "control": [1] * 50 + [0] * 450}
    log = "id,arm,y\n" + "".join(
        f"{arm}{i},{arm},0\n" + f"{arm}{i},,1\n" * 2 * y
        for arm, values in outcomes.items()
        for i, y in enumerate(values)
    )
    analyses = [
        run(units(**outcomes)),
        run(log, unit="id"),
        run("arm,n,y\nnew,500,80\ncontrol,500,50\nTotal,1000,130\n", count="n"),
        run("arm,y,n\nnew,0,420\nnew,1,80\ncontrol,0,450\ncontrol,1,50\n", count="n"),
    ]
    for analysis in analyses:
        assert figures(analysis) == [("control", 500, 50), ("new", 500, 80)]
        assert analysis.results.verdict.arm == "new"
        new = analysis.results.arms[1]
        assert (new.difference, new.p_value) == pytest.approx((0.06, 0.00704), abs=1e-5)


def test_one_unit_buying_three_times_is_one_conversion_a_sum_or_a_count(run):
    log = "id,arm,y\n007,a,10\n007,a,20\n007,a,30\n7,b,0\n"
    for kind, total in {None: 60, "conversion": 1, "count": 3}.items():
        assert figures(run(log, unit="id", kind=kind)) == [("a", 1, total), ("b", 1, 0)]


def test_named_events_and_one_test_among_many_can_be_picked(run):
    log = "test,id,arm,y\n1,u,a,view\n1,u,a,Buy\n1,v,b,view\n2,w,b,buy\n"
    assert figures(run(log, unit="id", event="buy", where="test=1")) == [("a", 1, 1), ("b", 1, 0)]


def test_a_date_column_compares_within_days(run):
    text = "Date,arm,n,y\n2027-01-01,a,9000,900\n2027-01-01,b,1000,100\n"
    text += "2027-01-02,a,1000,300\n2027-01-02,b,9000,2700\n"
    assert run(text, count="n").results.arms[1].difference == pytest.approx(0, abs=1e-12)
    assert run(text, count="n", no_date=True).results.arms[1].difference == pytest.approx(0.16)


def test_a_unit_in_two_arms_is_reported_with_both_rows(run):
    log = "id,arm,y\nu,a,1\nv,b,0\nw,a,0\nu,b,1\n"
    with pytest.raises(BadRowsError, match=r"Line 5: .* two arms: “b” here, and “a” on line 2"):
        run(log, unit="id")
    assert figures(run(log, unit="id", skip_bad_rows=True)) == [("a", 1, 0), ("b", 1, 0)]


def test_ten_conversions_from_eight_units_are_reported_with_their_row(run):
    with pytest.raises(BadRowsError, match="Line 3: 10 conversions from 8 units"):
        run("arm,n,y\na,9,1\nb,8,10\n", count="n")


@pytest.mark.parametrize("total", ["2.5", "-1"])
def test_a_stray_amount_among_conversions_is_reported_with_its_row(run, total):
    text = f"arm,n,y\na,9,3\nb,8,2\nb,8,{total}\n"
    with pytest.raises(BadRowsError, match=f"Line 4: {total} is not a number of conversions"):
        run(text, count="n")
    assert figures(run(text, count="n", skip_bad_rows=True)) == [("a", 9, 3), ("b", 8, 2)]


def test_ids_that_a_spreadsheet_rounded_are_refused(run):
    with pytest.raises(BadRowsError, match=r"Line 2: the id .* was rounded"):
        run("id,arm,y\n1.23457E+17,a,1\n2,b,0\n", unit="id")


def test_totals_of_an_amount_need_deviations_and_then_match_the_units(run):
    rng = np.random.default_rng(1)
    arms = {"a": rng.normal(10, 2, 200), "b": rng.normal(10.5, 2, 200)}
    text = "arm,n,y,s\n" + "".join(f"{k},200,{v.sum()},{v.std(ddof=1)}\n" for k, v in arms.items())
    with pytest.raises(FileError, match="--sd"):
        run(text, count="n")
    expected = run(units(**arms)).results.arms[1].lift_interval
    assert run(text, count="n", sd="s").results.arms[1].lift_interval == pytest.approx(expected)


def test_values_near_a_billion_give_the_same_differences(run):
    a, b = np.arange(40) % 7, np.arange(40) % 9
    small, large = (run(units(a=a + k, b=b + k)).results.arms[1] for k in (0, 10**9))
    assert large.lift_interval == pytest.approx(small.lift_interval)


def test_a_metric_centred_on_zero_still_has_a_sure_posterior(run):
    results = run(units(a=[-3, 1] * 100, b=[-1, 3.001] * 100)).results
    assert results.arms[1].chance_best > 0.99


def test_one_mistyped_value_is_capped_but_stays_in_the_total(run):
    results = run(units(a=[10, 20] * 100, b=[10, 20] * 99 + [10, 2_000_000])).results
    assert (results.metric.capped_units, results.arms[1].total) == (1, 2_002_980)
    assert results.arms[1].difference < 1


def test_blanks_are_zero_where_no_zero_is_written_and_otherwise_a_question(run):
    assert figures(run(units(a=["", "", 9.5], b=["", 3]))) == [("a", 3, 9.5), ("b", 2, 3)]
    mixed = units(a=[0, "", 9.5], b=[0, 3])
    with pytest.raises(FileError, match=r"line 3.*--blank"):
        run(mixed)
    assert figures(run(mixed, blank="skip"))[0] == ("a", 2, 9.5)


def test_an_arm_spelled_two_ways_is_one_arm(run):
    analysis = run(units(Green=[1, 0], green=[1], Original=[0]))
    assert figures(analysis) == [("Original", 1, 0), ("Green", 3, 2)]
    assert "“Green”, “green” are read as one arm." in analysis.notes


def test_a_broken_split_withholds_the_verdict_only_when_it_was_stated(run):
    text = "arm,n,y\na,9000,450\nb,1000,100\n"
    assert not run(text, count="n").results.health[0].serious
    assert not run(text, count="n", split="a=90,b=10").results.health
    assert run(text, count="n", split="a=1,b=1").results.verdict.kind == "inconclusive"


@pytest.mark.parametrize("outcome", [0, 1, 7.5])
def test_outcomes_that_never_differ_give_no_winner(run, outcome):
    results = run(units(a=[outcome] * 500, b=[outcome])).results
    assert (results.verdict.kind, results.arms[1].p_value) == ("inconclusive", None)


@pytest.mark.parametrize(
    ("text", "question", "message"),
    [
        ("arm,y\n", {}, "no rows below"),
        ("arm,z\na,1\n", {}, "no column “y”. Set --metric to one of .*“z”"),
        ("arm,y\na,1\n", {}, "needs two arms"),
        ("arm,y\na,1\nb,1\n", {"control": "c"}, "no arm “c”"),
        ("arm,y\n,1\n,2\n", {}, "No row can be used"),
        ("arm,y\na,1\nb,1\n", {"where": "arm=c"}, "Check --where"),
        ("arm,y\n" + "".join(f"{i},1\n" for i in range(101)), {}, "over 100 different"),
    ],
    ids=range(7),
)
def test_a_question_that_does_not_fit_the_file_says_what_to_change(run, text, question, message):
    with pytest.raises(FileError, match=message):
        run(text, **question)


def test_the_command_prints_json_and_makes_no_data_directory(tmp_path):
    (tmp_path / "t.csv").write_text(units(a=[0, 1], b=[1, 1]))
    command = [sys.executable, Path(__file__).parents[2] / "manage.py", "analyze", "t.csv"]
    printed = subprocess.check_output(
        [*command, "--arm", "arm", "--metric", "y", "--control", "b", "--json"],
        cwd=tmp_path,
        env=os.environ | {"MANYARM_DATA_DIR": "data", "DATABASE_URL": "sqlite:///db.sqlite3"},
    )
    assert [arm["mean"] for arm in json.loads(printed)["arms"]] == [1, 0.5]
    assert os.listdir(tmp_path) == ["t.csv"]


def test_a_test_with_the_published_upworthy_counts_gives_the_published_differences(run):
    """Upworthy Research Archive: Matias, Munger, Aubin Le Quere and Ebersole (2021)."""
    counts = {"1": (40, 3756), "2": (24, 3694), "3": (38, 3763), "4": (17, 3737)}
    text = units(**{hed: [1] * y + [0] * (n - y) for hed, (y, n) in counts.items()})
    differences = [arm.difference for arm in run(text, control="4").results.arms[1:]]
    assert differences == pytest.approx([0.006101, 0.001948, 0.005549], abs=5e-7)


def test_collapsing_equal_rows_changes_no_figure_and_loses_no_bad_row(run, monkeypatch):
    text = units(a=[0, 2.5, 2.5, "", "x"] * 30, b=[0, 0, 4, ""] * 30)
    plain = run(text, blank="zero", skip_bad_rows=True)
    monkeypatch.setattr("experiments.transfer.finished_tests.shapes.COLLAPSE_FROM", 1)
    collapsed = run(text, blank="zero", skip_bad_rows=True)
    assert (collapsed.results, collapsed.notes) == (plain.results, plain.notes)
    assert collapsed.skipped.describe_rows().endswith("not a number. It recurs in 29 later rows.")


TWO_TESTS = "test,device,arm,y\n" + "".join(
    f"{test},{device},{arm},{y}\n"
    for test, y in (("t1", 1), ("t2", 0))
    for device in ("web", "app", "")
    for arm in "ab"
)


@pytest.mark.parametrize(
    ("where", "count", "total"),
    [
        (["test=t1", "device=web"], 1, 1),
        (["test=t1", "Device = WEB", "device=app"], 2, 2),
        (["test=t1", "device!=web"], 2, 2),
        (["test=t2", "device="], 1, 0),
        (["test!="], 6, 3),
    ],
)
def test_every_condition_applies(run, where, count, total):
    assert figures(run(TWO_TESTS, where=where)) == [("a", count, total), ("b", count, total)]


def test_rows_of_several_experiments_are_not_pooled_unasked(run):
    with pytest.raises(FileError, match=r"several experiments.*“test=t1”") as asked:
        run(TWO_TESTS, where=["device=web"])
    assert asked.value.option == "where"
    assert figures(run("test,arm,y\n0,a,1\n1,b,0\n")) == [("a", 1, 1), ("b", 1, 0)]
