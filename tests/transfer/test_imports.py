import csv
import io
import zipfile
from datetime import timedelta

import numpy as np
import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone

from experiments.design import lifecycle
from experiments.events import store
from experiments.jobs import runs
from experiments.models import (
    Assignment,
    Event,
    ExclusionGroup,
    Experiment,
    LinkedId,
    Metric,
    Observation,
)
from experiments.models.fields import to_microseconds
from experiments.models.imports import Import, Upload
from experiments.results.updates import update_experiment
from experiments.serving import links
from experiments.stats.aggregates.cells import FIELDS
from experiments.transfer import exports, imports, uploads
from experiments.transfer.imports.observations import ObservationLoader
from tests.factories import ACTOR, LAUNCH, make_draft, make_metric, make_running
from tests.metrics.rows import cells_at

pytestmark = pytest.mark.django_db

EVENTS = "User ID;Event;Amount;Date\n007;buy;12,50 €;14.03.2026\n007;buy;12,50 €;14.03.2026\n"
UNITS = "user,variant,date\na,Control,2026-03-03\nb,green,2026-03-04\nb,green,2026-03-03\n"
DAY = timedelta(days=1)


@pytest.fixture
def load(tmp_path):
    def load(content, kind="observations", experiment=None, **values):
        path = tmp_path / "file"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        job = imports.new_import("file", kind, values, ACTOR, timezone.now(), experiment)
        imports.perform(job, path)
        return Import.objects.get(pk=job.pk)

    return load


def exported(experiment, kind):
    experiment = Experiment.objects.get(pk=experiment.pk)
    return b"".join(exports.export(experiment, kind, timezone.now()).chunks)


def table(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))


def test_equal_rows_are_distinct_but_a_file_imported_twice_counts_once(load):
    assert load(EVENTS).new_rows == 2
    again = load(EVENTS)
    assert (again.new_rows, again.duplicate_rows) == (0, 2)
    resaved = "timestamp,unit,event,value\n" + "2026-03-14,007,buy,12.5\n" * 3
    assert load(resaved).new_rows == 1
    assert list(Observation.objects.values_list("unit", "value")) == [("007", 12.5)] * 3


def test_a_dry_run_says_what_would_happen_and_changes_nothing(load):
    experiment = make_draft()
    job = load(UNITS + "c,blue,2026-03-03\n", "assignments", experiment, dry_run=True)
    assert (job.new_rows, job.duplicate_rows, job.bad_rows) == (2, 1, 1)
    assert job.message.startswith("Would import 2 new rows.")
    experiment.refresh_from_db()
    assert (experiment.status, Assignment.objects.count()) == ("draft", 0)


def test_a_unit_in_two_arms_and_an_unknown_arm_are_reported_with_their_rows(load):
    experiment = make_running()
    load("unit,arm,time\nz,control,2026-03-03\n", "assignments", experiment)
    text = UNITS + "a,green,2026-03-05\nc,blue,2026-03-05\nz,green,2026-03-05\n"
    job = load(text, "assignments", experiment)
    assert [(fault["line"], fault["cause"]) for fault in job.faults] == [
        (5, "unit “a” is in two arms: “green” here, and “control” on line 2."),
        (6, "there is no arm “blue”. The arms are “control”, “green”."),
        (7, "unit “z” is in two arms: “green” here, and “control” as already stored."),
    ]
    assert job.state == "failed"
    assert job.message.endswith("Nothing was imported.")
    assert Assignment.objects.count() == 1
    assert load(text, "assignments", experiment, skip_bad_rows=True).written_rows == 2


def test_each_bad_observation_is_listed_by_line_and_cause(load):
    rows = [",buy,1,2026-03-03", "a,,1,2026-03-03", "a,buy,x,2026-03-03", "a,buy,1,1999-01-01"]
    job = load("\n".join(["unit,event,value,time", *rows, f"{'a' * 300},buy,1,2026-03-03"]))
    causes = ["no id", "is empty", "not a number", "from 2000 on", "255 characters"]
    assert [fault["line"] for fault in job.faults] == [2, 3, 4, 5, 6]
    assert all(cause in fault["cause"] for cause, fault in zip(causes, job.faults, strict=True))


def test_row_numbers_called_id_do_not_swallow_a_second_file(load):
    load("id,unit,event,time\n1,a,buy,2026-03-03\n")
    second = "id,unit,event,time\n1,b,buy,2026-03-04\n"
    assert "--no-id" in load(second).faults[0]["cause"]
    assert load(second, no_id=True).new_rows == 1


def test_an_import_that_is_cut_short_says_so_and_is_finished_by_another(load, monkeypatch):
    write = ObservationLoader.store_rows

    def write_once(self, rows):
        if Observation.objects.exists():
            raise ConnectionError
        write(self, rows)

    with monkeypatch.context() as patch:
        patch.setattr(ObservationLoader, "batch_rows", 1)
        patch.setattr(ObservationLoader, "store_rows", write_once)
        with pytest.raises(ConnectionError):
            load(EVENTS)
    assert "1 of 2 new rows went in" in Import.objects.get(state="failed").message
    assert (load(EVENTS).new_rows, Observation.objects.count()) == (1, 2)


def test_a_draft_takes_its_history_from_the_file_and_serves_nothing_new(load):
    experiment = make_draft()
    text = "user,variant,date,plan\na,control,2026-03-03,pro\nb,green,2026-03-04,\n"
    load(text, "assignments", experiment, keep="Plan")
    load("unit,time\nb,2026-03-04 10:00\n", event_name="purchase")
    snapshot = update_experiment(experiment.pk, timezone.now())
    experiment.refresh_from_db()
    assert (experiment.status, experiment.ask_first) == ("closed", True)
    assert experiment.started_at.isoformat() == "2026-03-03T00:00:00+00:00"
    rows = Assignment.objects.order_by("unit").values_list("period", "attributes")
    assert list(rows) == [(1, {"plan": "pro"}), (2, None)]
    assert [arm.total for arm in snapshot.results.arms] == [0, 1]


def test_an_anonymous_id_links_to_one_unit_only(load):
    job = load("anonymous_id,user_id\nz,ada\nz,ada\nz,bo\n", "links", skip_bad_rows=True)
    assert (job.new_rows, job.duplicate_rows, job.faults[0]["line"]) == (1, 1, 4)
    assert links.linked_ids("ada") == {"ada", "z"}


def test_links_past_the_limit_are_found_before_any_is_written(load, monkeypatch):
    monkeypatch.setattr("experiments.transfer.imports.links.MAX_LINKED_IDS", 100)
    links.link("stored", "ada")
    rows = "".join(f"a{number:02},ada\n" for number in range(97))
    job = load(f"anonymous_id,user_id\n{rows}b,bo\nbo,ada\nc,ada\n", "links")
    assert (job.state, job.new_rows, LinkedId.objects.count()) == ("failed", 99, 2)
    assert job.faults == [{"line": 100, "cause": links.TOO_MANY}]


def test_an_imported_draft_takes_its_own_slice_of_its_group(load):
    ExclusionGroup.objects.create(key="cart", name="Cart")
    make_running("first", group="cart")
    second, third = (make_draft(key, group="cart") for key in ("second", "third"))
    load(UNITS, "assignments", second)
    assert lifecycle.resume(second.pk, ACTOR, timezone.now()).group_start == 0.5
    assert "has room for 0%" in load(UNITS, "assignments", third).message


def test_an_event_in_another_letter_case_reaches_its_metric(load):
    make_metric("purchase")
    job = load("unit,event,time\na,PURCHASE,2026-03-03\na,View,2026-03-03\n")
    assert set(Observation.objects.values_list("event", flat=True)) == {"purchase", "View"}
    assert "No metric reads these events yet: “View”." in job.notes


def test_a_bundles_events_keep_their_letter_case_beside_a_metric_that_spells_them_otherwise(load):
    experiment = make_running()
    load(UNITS, "assignments", experiment)
    load("unit,event,time\na,purchase,2026-03-03\n")
    bundle = exported(experiment, "bundle")
    for model in (Experiment, Metric, Observation):
        model.objects.all().delete()
    make_metric("other", event="Purchase")
    load(bundle, "bundle")
    assert Observation.objects.get().event == "purchase"


def test_a_concluded_experiment_takes_no_units(load):
    experiment = lifecycle.roll_back(make_running().pk, ACTOR, LAUNCH + DAY)
    assert "takes no more units" in load(UNITS, "assignments", experiment).message


def test_an_upload_reaches_a_worker_through_the_database_and_is_deleted_later(monkeypatch):
    monkeypatch.setattr(uploads, "PART_BYTES", 7)
    now, content = timezone.now(), EVENTS.encode()
    job = imports.new_import("e.csv", "observations", {}, ACTOR, now)
    imports.enqueue(
        job, uploads.save_upload(io.BytesIO(content).read, len(content), "e.csv", None, now)
    )
    for moment, kept in ((now, 1), (now + 2 * DAY, 0)):
        for run in runs.plan(imports.JOBS, moment):
            runs.perform({each.name: each for each in imports.JOBS}, run, moment)
        assert (Observation.objects.count(), Upload.objects.count()) == (2, kept)


def test_the_commands_import_and_export(tmp_path, capsys):
    make_draft()
    (tmp_path / "u.csv").write_text(UNITS + "c,blue,2026-03-05\n")
    arguments = ["import_file", tmp_path / "u.csv", "--experiment", "checkout"]
    with pytest.raises(CommandError, match="1 row cannot be used"):
        call_command(*arguments)
    assert "Line 5: there is no arm" in capsys.readouterr().err
    call_command(*arguments, "--skip-bad-rows")
    call_command("export", "checkout", "assignments", "-o", tmp_path / "out.csv")
    assert [row["unit"] for row in table((tmp_path / "out.csv").read_bytes())] == ["a", "b"]


@pytest.fixture
def history():
    """Three days with moving weights, odd ids, earlier purchases, properties and a linked id."""
    rng = np.random.default_rng(3)
    filters = [{"property": "paid", "operator": "equals", "value": True}]
    make_metric("spend", kind="sum", filters=filters)
    experiment = make_running(arms=("control", "=green", "3"), metric="spend", segment_by=["plan"])
    odd = ["=1+1", "007", "'quoted", " padded", "用户7", "NULL", "1E+5", 'a,"b"\nc', "Total"]
    for day in range(3):
        experiment.refresh_from_db()
        period, start = experiment.period, to_microseconds(LAUNCH + day * DAY)
        units = [f"{name}{day or ''}" for name in odd] + [f"u{day}-{n}" for n in range(60)]
        arms = rng.choice(3, len(units), p=period.weights).tolist()
        Assignment.objects.bulk_create(
            Assignment(
                experiment=experiment,
                unit=unit,
                arm=arm,
                period=period.number,
                exposed_us=start + n + 1,
                attributes={"plan": "pro" if n % 2 else "free"},
            )
            for n, (unit, arm) in enumerate(zip(units, arms, strict=True))
        )
        links.link(f"u{day}-0", f"person{day}")
        store.store_observations(
            [
                store.Row(None, unit, "spend", rng.normal(9, 3), start + lag, {"paid": True})
                for unit in [*units, f"person{day}"]
                for lag in (-(10**10), 10**9)
            ]
        )
        update_experiment(experiment.pk, LAUNCH + (day + 1) * DAY)
    lifecycle.roll_back(experiment.pk, ACTOR, LAUNCH + 5 * DAY)
    update_experiment(experiment.pk, LAUNCH + 5 * DAY)
    return Experiment.objects.get(pk=experiment.pk)


def empty_the_installation():
    for model in (Experiment, Metric, Observation, LinkedId, Event):
        model.objects.all().delete()


def assert_same_figures(before, cells_before, after):
    cells_after = cells_at(after.experiment, after.taken_at)
    for old, new in zip(cells_before, cells_after, strict=True):
        periods = len(new.count)
        assert not old.count[periods:].any()
        for name in FIELDS:
            assert getattr(new, name) == pytest.approx(getattr(old, name)[:periods], rel=1e-9)
    for old, new in zip(before.results.arms, after.results.arms, strict=True):
        assert (new.key, new.units) == (old.key, old.units)
        assert (new.total, new.lift) == pytest.approx((old.total, old.lift))


def test_a_bundle_gives_the_same_cells_and_estimates_in_an_empty_installation(history, load):
    before, bundle = history.snapshot, exported(history, "bundle")
    cells = cells_at(history, before.taken_at)
    units = set(Assignment.objects.values_list("unit", flat=True))
    assert load(bundle, "bundle").new_rows == 0
    empty_the_installation()
    assert load(bundle, "bundle", dry_run=True).new_rows == 207 + 420 + 3
    assert not Metric.objects.exists()

    experiment = load(bundle, "bundle").experiment
    after = update_experiment(experiment.pk, timezone.now())
    assert_same_figures(before, cells, after)
    assert [arm.chance_best for arm in after.results.arms] == pytest.approx(before.chance_best)
    assert len(after.results.segments) == len(before.results.segments)
    assert (experiment.status, experiment.chosen_arm.key) == ("concluded", "control")
    assert set(Assignment.objects.values_list("unit", flat=True)) == units
    assert load(bundle, "bundle").new_rows == 0


def test_the_csv_exports_alone_give_the_same_cells_in_a_new_draft(history, load):
    before, filters = history.snapshot, history.metric.filters
    cells = cells_at(history, before.taken_at)
    files = {kind: exported(history, kind) for kind in ("assignments", "observations", "links")}
    empty_the_installation()
    make_metric("spend", kind="sum", filters=filters)
    draft = make_draft(arms=("control", "=green", "3"), metric="spend")
    for kind, content in files.items():
        assert load(content, kind, draft if kind == "assignments" else None).state == "done"
    after = update_experiment(draft.pk, timezone.now())
    assert_same_figures(before, cells, after)
    assert not after.unhealthy


def test_a_bundle_that_clashes_or_is_damaged_is_refused_whole(history, load):
    bundle = exported(history, "bundle")
    empty_the_installation()
    make_metric("spend")
    assert "measures something else" in load(bundle, "bundle").message
    assert "cannot be read" in load(bundle[:-30], "bundle").message
    other = io.BytesIO()
    zipfile.ZipFile(other, "w").close()
    assert "has no experiment.json" in load(other.getvalue(), "bundle").message
    assert not Experiment.objects.exists()


def test_exports_agree_with_frozen_results_after_late_events_and_hold_no_formula(history):
    late = store.Row(None, "007", "spend", 99, to_microseconds(LAUNCH) + 99, {"paid": True})
    store.store_observations([late])
    files = {kind: table(exported(history, kind)) for kind in exports.TABLES}
    arms = history.snapshot.results.arms
    for arm, row in zip(arms, files["results"], strict=False):
        outcomes = [float(one["outcome"]) for one in files["outcomes"] if one["arm"] == row["arm"]]
        assert (int(row["units"]), float(row["total"])) == (arm.units, arm.total)
        assert (len(outcomes), sum(outcomes)) == pytest.approx((arm.units, arm.total))
    assert (len(files["history"]), len(files["observations"])) == (4 * 3, 420)
    cells = [cell for rows in files.values() for row in rows for cell in row.values()]
    assert "'=green" in cells
    assert not [cell for cell in cells if cell.startswith(("=", "@", "+"))]
