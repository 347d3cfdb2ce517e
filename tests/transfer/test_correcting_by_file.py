"""A second file's rows against the stored ones, and the times and experiments that files give."""

import csv
import io
import zipfile
from itertools import permutations

import pytest
from django.utils import timezone

from experiments.design import lifecycle
from experiments.durations import DAY_US, HOUR_US, MINUTE_US, SECOND_US
from experiments.models import Assignment, Experiment, Observation
from experiments.models.imports import UndoEntry
from experiments.results.analysis import analyse
from experiments.stats.aggregates.moments import X
from tests.events.sending import order, send
from tests.factories import ACTOR, make_draft, make_metric, make_running
from tests.metrics.rows import enrol
from tests.transfer.importing import exported, fresh, load, stored, totals, undo

pytestmark = pytest.mark.django_db

NOON, DATE = "2026-03-02 12:30:05", "2026-03-02"


def orders(*values, time=NOON, ids=False):
    rows = [f"{f'o{n},' * ids}ann,purchase,{time},{value}\n" for n, value in enumerate(values)]
    return f"{'id,' * ids}unit,event,time,value\n{''.join(rows)}"


def values():
    return [value for (value,) in stored("value")]


@pytest.mark.parametrize("first_has_ids", [True, False])
@pytest.mark.parametrize("second_has_ids", [True, False])
def test_a_second_file_corrects_an_order_and_its_undo_brings_it_back(first_has_ids, second_has_ids):
    load(orders(100, 30, ids=first_has_ids))
    second = load(orders(60, 30, 7, ids=second_has_ids))
    assert (second.new_rows, second.duplicate_rows, values()) == (2, 1, [7, 30, 60])
    assert "among the new rows: 1." in " ".join(second.notes)
    assert load(orders(60, 30, 7, ids=second_has_ids) + "\n").new_rows == 0
    undo(second)
    assert values() == [30, 100]


def test_a_value_that_was_corrected_can_come_again_as_another_order():
    for file in (orders(100), orders(60), orders(100, 60)):
        load(file)
    assert values() == [60, 100]


@pytest.mark.parametrize(("answer", "expected"), [("correct", [60]), ("add", [60, 100])])
def test_with_only_a_date_and_no_id_it_asks_whether_the_order_is_another(answer, expected):
    load(orders(100, time=DATE))
    assert "set --correct" in load(orders(60, time=DATE)).message
    assert values() == [100]
    load(orders(60, time=DATE), **{answer: True})
    assert values() == expected


def test_a_refund_shares_its_orders_id_but_another_unit_may_not():
    load(orders(100, ids=True) + f"o0,ann,refund,{NOON},40\n")
    assert load(orders(5, ids=True).replace("ann", "bob")).bad_rows == 1
    assert values() == [40, 100]


def test_a_file_that_says_less_takes_nothing_away(api):
    experiment = make_running()
    send(api, order(100, id="o0", properties={"plan": "pro"}, experiment="checkout"))
    before = stored("occurred_us", "precision_us", "properties", "experiment")
    assert load(orders("", time=DATE, ids=True)).new_rows == 0
    load(orders(60, time=DATE, ids=True))
    assert stored("occurred_us", "precision_us", "properties", "experiment") == before
    assert (values(), before[0][-1]) == ([60], experiment.pk)


def test_importing_again_gives_a_date_that_the_first_release_stored_its_whole_day():
    load(orders(100, time=DATE))
    Observation.objects.update(precision_us=None, imported_by=None)
    load(orders(100, time=DATE))
    assert stored("value", "precision_us") == [(100, DAY_US)]


@pytest.mark.parametrize(
    ("times", "precisions"),
    [
        (["2026-03-02", "2026-03-02 00:00:00", NOON], [DAY_US, SECOND_US, SECOND_US]),
        (["2026-03-02 00:00:00.000", "2026-03-03 00:00:00.000"], [DAY_US] * 2),
        (["2026-03-02 09:00:00.000", "2026-03-03 00:00:00.000"], [SECOND_US] * 2),
        (["2026-03-02T09:00:00.000Z", "2026-03-02T09:00:00.250Z"], [1_000] * 2),
        (["2026-03-02 09:00:00", "2026-03-02 09:00:00.000001"], [SECOND_US, None]),
        (["3/14/2026 9:30 PM", "2026-03-14T09:30+02:00"], [MINUTE_US] * 2),
        (["14 March 2026", "20260314", "14.03.2026", "46095", "46095.5"], [DAY_US] * 4 + [10**6]),
        (["1772452800", "1772452800250"], [SECOND_US, 1_000]),
        (["2026-03-29", "2025-10-26"], [23 * HOUR_US, 25 * HOUR_US]),
    ],
)
def test_a_files_times_are_as_precise_as_they_were_written(times, precisions):
    rows = "".join(f"u{number},purchase,{time}\n" for number, time in enumerate(times))
    load(f"unit,event,time\n{rows}", timezone="Europe/Berlin")
    assert [precision for _, precision in stored("unit", "precision_us")] == precisions


@pytest.mark.parametrize("exposed", ["2026-03-02 12:00:00", DATE])
def test_orders_with_a_bare_date_count_on_the_day_of_exposure_and_are_no_history(exposed):
    experiment = make_draft()
    arms = ("control", "green")
    rows = [
        f"{arm}{n},purchase,{DATE}\n"
        for arm, same_day in zip(arms, (10, 20), strict=True)
        for n in range(same_day)
    ]
    rows += [f"{arm}{n},purchase,2026-03-03\n" for arm in arms for n in range(25, 30)]
    load("unit,event,date\n" + "".join(rows))
    units = "".join(f"{arm}{n},{arm},{exposed}\n" for arm in arms for n in range(30))
    load(f"unit,arm,time\n{units}", "assignments", experiment)
    assert totals(experiment) == [(30, 15), (30, 25)]
    assert not analyse(fresh(experiment), timezone.now()).primary.everyone.about(0.0)[X].any()


def scoped(*names):
    rows = "".join(f"ann,purchase,{NOON},{name}\n" for name in names)
    return f"unit,event,time,experiment\n{rows}"


def test_a_row_counts_in_the_experiment_that_it_names():
    first, second = make_running("first"), make_running("second")
    load(scoped("First", ""))
    load(scoped("second"))
    assert set(Observation.objects.values_list("experiment", flat=True)) == {
        first.pk,
        second.pk,
        None,
    }


def test_an_unknown_experiment_is_a_question_where_it_could_change_a_figure():
    make_running("first")
    assert load(scoped("exp_42"), dry_run=True).new_rows == 1
    for names in (["exp_42", "exp_43"], ["exp_42", "first"]):
        assert "--no-experiment" in load(scoped(*names)).message
    make_running("second")
    assert "--no-experiment" in load(scoped("exp_42")).message
    assert load(scoped("exp_42"), no_experiment=True).new_rows == 1


@pytest.fixture
def finished(api):
    """Frozen at 60 + 7 + 1, and corrected since."""
    make_metric(kind="sum")
    experiment, _ = make_running(), make_running("other")
    enrol(experiment, ["ann"], 0, precision_us=MINUTE_US)
    send(api, order(100), order(60, replace=True), order(7, id=2, timestamp=DATE))
    send(api, order(1, id=3, experiment="checkout"), order(500, id=4, experiment="other"))
    lifecycle.roll_back(experiment.pk, ACTOR, timezone.now())
    assert totals(experiment)[0] == (1, 68)
    send(api, order(0, replace=True))
    return experiment


def test_exports_of_frozen_results_hold_the_forms_that_were_counted(finished):
    def column(kind, name):
        text = exported(finished, kind).decode("utf-8-sig")
        return sorted(float(row[name]) for row in csv.DictReader(io.StringIO(text)))

    assert (column("outcomes", "outcome"), column("observations", "value")) == ([68], [1, 7, 60])


def test_a_bundle_moves_precision_and_scope_and_takes_back_no_correction(finished):
    bundle = exported(finished, "bundle")
    assert load(bundle, "bundle").new_rows == 0
    Experiment.objects.all().delete()
    Observation.with_removed.all().delete()
    moved = load(bundle, "bundle").experiment
    assert stored("value", "precision_us", "experiment") == [
        (1, SECOND_US, moved.pk),
        (7, DAY_US, None),
        (60, SECOND_US, None),
    ]
    assert (Assignment.objects.get().precision_us, totals(moved)[0]) == (MINUTE_US, (1, 68))

    later = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(bundle)) as old, zipfile.ZipFile(later, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"purchase,60.0", b"purchase,55.0"))
    load(later.getvalue(), "bundle")
    assert values() == [1, 7, 55]


TWO_READINGS = f"id,unit,event,time,gross,net\no0,ann,purchase,{NOON},60,50\n"


@pytest.mark.parametrize("turns", list(permutations(range(3))))
def test_undoing_every_reading_of_a_correction_in_any_order_leaves_the_original(turns):
    load(orders(100, ids=True))
    readings = [{"value": "gross"}, {"value": "net"}, {"value": "gross", "timezone": "Asia/Tokyo"}]
    jobs = [load(TWO_READINGS, **options) for options in readings]
    standing = {0: 60, 1: 50, 2: 60}
    for at in turns:
        assert values() == [standing[max(standing)]]
        undo(jobs[at])
        del standing[at]
    assert values() == [100]
    assert not UndoEntry.objects.exists()


def test_a_narrower_reading_of_corrections_leaves_the_other_orders_as_they_first_were():
    load(orders(100, 30, ids=True))
    wide = load(orders(60, 20, ids=True))
    narrow = load(orders(60, 20, ids=True), where="id=o0")
    assert values() == [30, 60]
    undo(narrow)
    assert values() == [20, 60]
    undo(wide)
    assert values() == [30, 100]
