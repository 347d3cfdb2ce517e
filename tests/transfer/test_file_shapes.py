"""A file whose shape could mislead is read rightly or asked about; a clean one is just read."""

import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from django.core.management import CommandError, call_command
from hypothesis import given, settings
from hypothesis import strategies as st

from experiments.transfer.finished_tests.verdicts import analyze
from experiments.transfer.reading import table as tables
from experiments.transfer.reading.errors import FileError
from experiments.transfer.reading.options import Question, Reading


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("shapes") / "test.csv"


def table(header, rows):
    return "".join(",".join(map(str, row)) + "\n" for row in [[header], *rows])


def run(path, text, sheet=None, **question):
    if text is not None:
        path.write_text(text)
    question = Question(**{"arm": "arm", "metric": "y"} | question)
    return analyze(path, question, Reading(sheet=sheet)).results


def figures(*arguments, **question):
    return [(arm.units, round(arm.total, 2)) for arm in run(*arguments, **question).arms]


def asked(*arguments, **question):
    with pytest.raises(FileError, match=r"\?") as error:
        run(*arguments, **question)
    assert f"--{error.value.option}" in str(error.value)
    return error.value.option


RUNNING = [
    (f"2027-01-{day:02}", arm, 1_000 * day, last * day // 10)
    for day in range(1, 11)
    for arm, last in (("a", 500), ("b", 547))
]


@pytest.mark.parametrize(
    "text",
    [
        table("date,arm,n,y", RUNNING),
        table("date,arm,n,y", RUNNING[::-1]),
        table("as of,arm,n,y", RUNNING[::-1]),
        table("date,arm,n,y", RUNNING[8:10] + RUNNING[-2:]),
        table("week,arm,n,y", [(row[0][-2:], *row[1:]) for row in RUNNING]),
        table("arm,n,y", [row[1:] for row in RUNNING]),
        table(
            "date,arm,device,n,y",
            [(d, a, "web", n * 7 // 10, y - y // 3) for d, a, n, y in RUNNING]
            + [(d, a, "app", n * 3 // 10, y // 3) for d, a, n, y in RUNNING],
        ),
        table(
            "date,arm,y,n",
            [(d, a, k, y if k else n - y) for d, a, n, y in RUNNING for k in (0, 1)],
        ),
    ],
    ids=range(8),
)
def test_running_totals_are_asked_about_and_then_read_from_their_last_rows(path, text):
    assert asked(path, text, count="n") == "rows"
    results = run(path, text, count="n", rows="running-totals")
    assert [(arm.units, arm.total) for arm in results.arms] == [(10_000, 500), (10_000, 547)]
    assert results.arms[1].p_value == pytest.approx(0.14, abs=0.005)
    assert figures(path, text, count="n", rows="totals")[0][0] > 10_000


SEGMENTS = [("a", "Mobile", 610, 31), ("a", "Desktop", 390, 19)]
SEGMENTS += [("b", "Mobile", 620, 40), ("b", "Desktop", 380, 20)]


@pytest.mark.parametrize(
    "sums",
    [
        [("a", "Total", 1000, 50), ("b", "Total", 1000, 60)],
        [("a", "All devices", 1000, 50), ("b", "All devices", 1000, 60)],
        [("a", "", 1000, 50), ("b", "", 1000, 60), ("", "", 2000, 110)],
        [("a Total", "", 1000, 50), ("b Total", "", 1000, 60), ("Grand Total", "", 2000, 110)],
        [("", "Total", 1000, 50), ("", "Total", 1000, 60)],
        [("Overall", "Mobile", 1230, 71), ("Overall", "Desktop", 770, 39)],
    ],
    ids=range(6),
)
def test_subtotals_count_once(path, sums):
    text = table("arm,device,n,y", [*SEGMENTS[:2], sums[0], *SEGMENTS[2:], *sums[1:]])
    assert figures(path, text, count="n") == [(1000, 50), (1000, 60)]


@pytest.mark.parametrize(("label", "units"), [("Total", 950), ("Both", 1000)])
def test_rows_that_may_be_subtotals_are_asked_about(path, label, units):
    text = table("arm,device,n,y", [*SEGMENTS, ("a", label, units, 50), ("b", label, units, 60)])
    assert asked(path, text, count="n") == "where"
    assert figures(path, text, count="n", where=[f"device={label}"])[0] == (units, 50)
    assert figures(path, text, count="n", where=[f"device!={label}"])[0] == (1000, 50)
    every = [f"device={each}" for each in (label, "Mobile", "Desktop")]
    assert figures(path, text, count="n", where=every)[0] == (1000 + units, 100)


def test_a_row_of_totals_that_is_there_twice_is_asked_about(path):
    text = table("arm,device,n,y", [*SEGMENTS, SEGMENTS[1]])
    assert asked(path, text, count="n") == "copies"
    assert figures(path, text, count="n", copies="drop")[0] == (1000, 50)


def test_subtotals_among_units_are_no_units(path):
    rows = [(1, "a", 1), (2, "a", 1), ("Total", "a", 2), (3, "b", 0), ("Total", "b", 0)]
    assert figures(path, table("user_id,arm,y", rows)) == [(2, 2), (1, 0)]
    rows = [("a", 1)] * 20 + [("a Total", 20)] + [("b", 0)] * 20
    assert asked(path, table("arm,y", rows)) == "where"


PEOPLE = [(f"{arm}{i}@example.com", arm, 10 + i % 97 / 4) for arm in "ab" for i in range(400)]


@pytest.mark.parametrize("name", ["user_id", "Email", "account id"])
@pytest.mark.parametrize("is_named", [False, True])
def test_copied_rows_are_asked_about_and_dropped(path, monkeypatch, name, is_named):
    monkeypatch.setattr(tables, "BLOCK_CHARACTERS", 9_000)
    text = table(f",{name},arm,y", [(i, *row) for i, row in enumerate(PEOPLE + PEOPLE[:100])])
    unit = name if is_named else None
    assert asked(path, text, unit=unit) == "copies"
    a, b = run(path, text, unit=unit, copies="drop").arms
    assert (a.units, a.mean, b.p_value) == (400, pytest.approx(b.mean), pytest.approx(1))
    assert run(path, text, unit=name, copies="keep").arms[0].mean > b.mean


def log(seed, prices, *, timed):
    rng = np.random.default_rng(seed)
    rows = []
    for user in range(300):
        for event in range(1 + rng.poisson(1)):
            time = f" {rng.integers(24):02}:{rng.integers(60):02}:{event + 1:02}" * timed
            amount = rng.choice(prices) if event else 0
            rows.append((user, "ab"[user % 2], f"2027-01-0{1 + user % 7}{time}", amount))
    return rows


@pytest.mark.parametrize(
    ("prices", "timed"), [([9.99], True), (np.arange(500, 9_000) / 100, False)], ids=range(2)
)
def test_an_overlap_of_two_exports_of_a_log_is_asked_about(path, prices, timed):
    rows = log(0, prices, timed=timed)
    clean = figures(path, table("user,arm,date,y", rows), unit="user")
    text = table("user,arm,date,y", rows + rows[-40:])
    assert asked(path, text, unit="user") == "copies"
    assert figures(path, text, unit="user", copies="drop") == clean
    numbered = [(i, *row) for i, row in enumerate(rows + rows[-40:])]
    assert figures(path, table("order_id,user,arm,date,y", numbered), unit="user") != clean


@pytest.mark.parametrize("prices", [[9.99], [5, 10, 20], range(1, 80)], ids=range(3))
def test_equal_purchases_in_a_log_are_no_copies(path, prices):
    rows = log(1, list(prices), timed=False)
    found = figures(path, table("user,arm,date,y", rows), unit="user")
    assert sum(total for _, total in found) == pytest.approx(sum(row[3] for row in rows))


@pytest.mark.parametrize("name", ["user_id", "id", "kunde"])
def test_a_units_several_rows_are_not_counted_as_units_unasked(path, name):
    text = table(f"{name},arm,date,y", log(2, [5, 10], timed=False))
    assert asked(path, text) == "unit"
    assert sum(units for units, _ in figures(path, text, rows="units")) == text.count("\n") - 1


def test_ids_that_start_again_in_each_arm_do_not_repeat(path):
    rows = [(i, arm, i % 2) for arm in "ab" for i in range(30)]
    assert figures(path, table("id,arm,y", rows)) == [(30, 15)] * 2


def test_a_log_of_named_events_asks_for_the_event_and_counts_people(path):
    rows = [(i, "ab"[i % 2], "view") for i in range(40)] * 2 + [
        (0, "a", "buy"),
        (1, "b", "buy"),
    ] * 2
    assert asked(path, table("id,arm,y", rows)) == "event"
    assert figures(path, None, event="buy") == [(20, 1), (20, 1)]


@pytest.mark.parametrize(
    ("yes", "no"),
    [("Converted", "Not converted"), ("purchased", "did_not_purchase"), ("success", "failure")],
)
def test_an_outcome_and_its_opposite_are_read_as_cells_and_as_columns(path, yes, no):
    expected = [(50, 20), (40, 10)]
    counts = [("a", yes, 20), ("a", no, 30), ("b", yes, 10), ("b", no, 30)]
    assert figures(path, table("arm,y", [r[:2] for r in counts for _ in range(r[2])])) == expected
    assert figures(path, table("arm,y,n", counts), count="n") == expected
    text = table(f"arm,{yes},{no}", [("a", 20, 30), ("b", 10, 30)])
    assert figures(path, text, metric=yes) == figures(path, text, metric=yes, count=no) == expected


def test_counts_of_each_outcome_in_each_segment_are_read(path):
    rows = [(a, d, k, y if k else n - y) for a, d, n, y in SEGMENTS for k in (0, 1)]
    assert figures(path, table("arm,device,y,n", rows), count="n") == [(1000, 50), (1000, 60)]


def test_totals_are_not_read_as_units_nor_units_as_totals(path):
    assert asked(path, table("arm,device,visitors,y", SEGMENTS)) == "count"
    text = table("email,arm,sessions,y", [(f"{i}@x", "ab"[i % 2], 3, i % 2) for i in range(20)])
    assert asked(path, text, count="sessions") == "count"
    assert figures(path, text) == [(10, 0), (10, 10)]


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.integers(1, 14), st.sampled_from([1, 3]))
def test_daily_totals_of_steady_traffic_are_just_added_up(path, seed, days, devices):
    rng = np.random.default_rng(seed)
    rows = [
        (f"2027-01-{day + 1:02}", arm, f"d{device}", n := rng.poisson(900), rng.binomial(n, 0.05))
        for day in range(days)
        for arm in "ab"
        for device in range(devices)
    ]
    found = figures(path, table("date,arm,device,n,y", rows), count="n")
    assert np.sum(found, 0).tolist() == np.sum([row[3:] for row in rows], 0).tolist()


def save_sheets(path, **sheets):
    with xlsxwriter.Workbook(path) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)


def test_a_sheet_for_each_arm_is_read_and_sheets_with_the_same_arms_are_asked_about(path):
    head = ("arm", "y")
    save_sheets(path, About=[["Notes"]], One=[head, ("a", 1), ("a", 0)], Two=[head, ("b", 1)])
    assert figures(path, None) == figures(path, None, arm="sheet") == [(2, 1), (1, 1)]
    dated = [("day", "y"), (1, 1)]
    save_sheets(path, a=dated, b=dated, c=[("note", "y"), ("x", 0)])
    assert asked(path, None, arm="sheet") == "sheet"
    assert figures(path, None, arm="sheet", sheet="*") == [(1, 1), (1, 1), (1, 0)]
    save_sheets(path, Raw=[head, ("a", 1), ("b", 0)], Clean=[head, ("a", 0), ("b", 0)])
    assert asked(path, None) == "sheet"
    assert figures(path, None, sheet="*") == [(2, 1), (2, 0)]
    assert figures(path, None, where=["sheet=clean"]) == [(1, 0), (1, 0)]


def test_the_command_reads_a_file_for_each_arm_and_the_standard_input(tmp_path):
    pl.DataFrame({"y": [True, False, False]}).write_parquet(tmp_path / "green.parquet")
    manage = Path(__file__).parents[2] / "manage.py"
    printed = subprocess.check_output(
        [sys.executable, manage, "analyze", "-", "--metric", "y", "green.parquet"],
        input="y\n1\n0\n",
        cwd=tmp_path,
        text=True,
    )
    rows = [" ".join(line.split()) for line in printed.splitlines()]
    assert rows[3].startswith("file 1 2 1 50.000%")
    assert rows[4].startswith("green 3 1 33.333%")


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (table("hed,won", [(1, 0), (2, 1), (3, 0), (1, 1)]), "--arm hed --metric won"),
        (
            table("email,variant,sessions,converted", [(i, i % 2, 40, 0) for i in range(9)]),
            "--arm variant --metric converted",
        ),
        (
            table("Page,Device,Users,Sign ups", SEGMENTS),
            "--arm Page --metric 'Sign ups' --count Users",
        ),
        (
            "id,group,action\n1,a,view\n1,a,buy\n2,b,view\n",
            "--arm group --metric action --unit id --event buy",
        ),
        (
            "test_id,arm,impressions,clicks\nx,0,900,9\nx,1,950,7\ny,0,800,3\ny,1,820,5\n",
            "--arm arm --metric clicks --count impressions --where test_id=x",
        ),
    ],
    ids=range(5),
)
def test_a_file_alone_gets_its_columns_and_a_command_that_works(path, text, options):
    path.write_text(text)
    with pytest.raises(CommandError) as error:
        call_command("analyze", path)
    lines = str(error.value).splitlines()
    assert lines[2].split()[0] == text.split(",")[0]
    assert lines[-1] == f"  manyarm analyze {path} {options}"
    assert "Chance best" in call_command(*shlex.split(lines[-1])[1:])


def test_totals_of_several_experiments_are_not_pooled(path):
    rows = [(test, *row) for test in ("t1", "t2") for row in SEGMENTS]
    assert asked(path, table("test_id,arm,device,n,y", rows), count="n") == "where"


def test_events_are_not_counted_as_people_where_no_column_is_named_like_theirs(path):
    rows = [(f"k{i}", "ab"[i // 30], event) for event in ("view", "buy") for i in range(60)]
    text = table("event_id,kunde,arm,y", [(i, *row) for i, row in enumerate(rows)])
    assert asked(path, text, event="buy") == "unit"
    assert figures(path, text, event="buy", unit="kunde") == [(30, 30)] * 2


def test_two_metrics_or_breakdowns_of_the_same_units_are_not_added_up(path):
    rows = [("a", "signup", 1003, 55), ("b", "signup", 998, 60), ("a", "buy", 1003, 9)]
    text = table("arm,goal,n,y", [*rows, ("b", "buy", 998, 14)])
    assert asked(path, text, count="n") == "where"
    assert figures(path, text, count="n", where=["goal=buy"]) == [(1003, 9), (998, 14)]
    rows = [("device", *row) for row in SEGMENTS]
    rows += [("plan", a, f"plan {k}", 500 + k, 25) for a in "ab" for k in (7, -7)]
    assert asked(path, table("by,arm,label,n,y", rows), count="n") == "where"


@pytest.mark.parametrize("share", [0.5, 0.02])
def test_other_columns_whose_values_recur_are_not_taken_for_ids(path, share):
    rng = np.random.default_rng(3)
    rows = [("ab"[int(rng.random() < share)], *rng.integers(3000, size=2), 0) for _ in range(3000)]
    header = "arm,product_id,zip,y" if share == 0.5 else "arm,product,zip,y"
    assert sum(units for units, _ in figures(path, table(header, rows))) == 3000


def spending(buys):
    """Forty units' amounts on each of six days."""
    rng = np.random.default_rng(3)
    amounts = rng.integers(5, 90, (40, 6)) * (rng.random((40, 6)) < buys)
    return amounts, [(20, amounts[start::2].sum()) for start in (0, 1)]


def by_day(amounts):
    return [
        (f"2027-01-0{day + 1}", f"u{unit}", "ab"[unit % 2], amount)
        for (unit, day), amount in np.ndenumerate(amounts)
    ]


@pytest.mark.parametrize("buys", [1, 0.4, 0.08])
@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("no_date", [False, True])
def test_each_units_running_total_is_asked_about_and_its_amounts_are_not(path, buys, step, no_date):
    amounts, right = spending(buys)
    question = {"unit": "user", "no_date": no_date}
    running = table("date,user,arm,y", by_day(amounts.cumsum(axis=1))[::step])
    assert asked(path, running, **question) == "rows"
    assert figures(path, running, rows="running-totals", **question) == right
    assert figures(path, running, rows="totals", copies="keep", **question) > right
    assert figures(path, table("date,user,arm,y", by_day(amounts)[::step]), **question) == right
