import io
from datetime import timedelta
from importlib import import_module

import pytest
import xlsxwriter
from django.apps import apps
from django.core.management import CommandError, call_command
from django.urls import reverse
from django.utils import timezone

from experiments.design import lifecycle
from experiments.errors import Refused
from experiments.models import Assignment, Event, Experiment, LinkedId, Metric, Observation
from experiments.models.imports import Import, UndoEntry
from experiments.serving import links
from experiments.transfer import imports
from experiments.transfer.imports.assignments import AssignmentLoader
from experiments.transfer.imports.observations import ObservationLoader
from tests.factories import ACTOR, make_draft, make_metric, make_running
from tests.metrics import rows

from .importing import cut_short, exported, fresh, load, stored, totals, undo, work

pytestmark = pytest.mark.django_db

UNITS = "user,variant,time\n" + "".join(
    f"u{n},{('control', 'green')[n % 2]},2026-03-0{3 + n // 4} 00:30:00\n" for n in range(8)
)
ORDERS = "order_id,user,event,amount,time,shop\n" + "".join(
    f"o{n},u{n},purchase,{n + 1},2026-03-04 09:1{n}:07,{'ab'[n % 2]}\n" for n in range(6)
)


def hours():
    return sorted(one.occurred_at.hour for one in Observation.objects.all())


@pytest.fixture
def experiment():
    make_metric("spend", kind="sum", event="purchase", window_hours=168)
    experiment = make_draft(metric="spend")
    load(UNITS, "assignments", experiment)
    return experiment


@pytest.mark.parametrize(
    "options", [{"timezone": "Europe/Paris"}, {"id": "order_id"}, {"keep": "shop"}]
)
def test_a_file_imported_again_under_other_options_counts_once(experiment, options):
    load(ORDERS)
    before = stored("key", "occurred_us", "value")
    assert totals(experiment) == [(4, 9), (4, 12)]
    again = load(ORDERS, **options)
    assert (again.written_rows, again.replaced_rows) == (6, 6)
    assert totals(experiment) == [(4, 9), (4, 12)]
    assert hours() == [8 if "timezone" in options else 9] * 6

    assert (
        undo(again).message
        == "Undone: removed 6 rows, and brought back the 6 that it had replaced."
    )
    assert stored("key", "occurred_us", "value") == before
    assert totals(experiment) == [(4, 9), (4, 12)]


@pytest.mark.parametrize("order", ["abc", "acb", "bac", "bca", "cab", "cba"])
def test_three_readings_of_a_file_can_be_undone_in_any_order(order):
    zones = {"a": ("UTC", 9), "b": ("Europe/Paris", 8), "c": ("Asia/Tokyo", 0)}
    standing = {name: load(ORDERS, timezone=zone) for name, (zone, _) in zones.items()}
    for name in order:
        undo(standing.pop(name))
        assert hours() == ([zones[max(standing)][1]] * 6 if standing else [])
    assert not UndoEntry.objects.exists()
    assert not Event.objects.exists()


@pytest.mark.parametrize(
    ("first", "second", "count"),
    [
        ({"where": "shop=a"}, {"where": "shop=b", "timezone": "Asia/Tokyo"}, 6),
        ({"where": "shop=a"}, {"where": "shop!=a", "timezone": "Asia/Tokyo"}, 6),
        ({"where": "shop=a"}, {"timezone": "Asia/Tokyo"}, 6),
        ({"where": "shop=a"}, {"where": "user=u1"}, 4),
        ({}, {"where": "shop=a"}, 3),
        ({}, {"event_name": "order"}, 12),
        ({}, {"timezone": "Asia/Tokyo", "add": True}, 12),
    ],
)
def test_other_rows_or_other_events_of_a_file_are_added(first, second, count):
    load(ORDERS, **first)
    assert load(ORDERS, **second).state == "done"
    assert Observation.objects.count() == count


def test_each_sheet_of_a_workbook_is_a_file_of_its_own():
    content = io.BytesIO()
    with xlsxwriter.Workbook(content) as book:
        for month in ("03", "04"):
            sheet = book.add_worksheet(month)
            sheet.write_row(0, 0, ["unit", "event", "time"])
            sheet.write_row(1, 0, ["ada", "purchase", f"2026-{month}-13"])
    for month in ("03", "04"):
        load(content.getvalue(), sheet=month)
    assert Observation.objects.count() == 2


def test_readings_that_overlap_in_part_are_asked_about():
    load(ORDERS, where="shop=a")
    assert load(ORDERS, where="user=u0", timezone="Asia/Tokyo").question == "add"


@pytest.mark.parametrize("ids", [(None, "order_id"), ("order_id", None)])
def test_a_copy_saved_anew_counts_once_with_its_ids_or_without(ids):
    twin = "o9,u0,purchase,1,2026-03-04 09:10:07,a\n"
    load(ORDERS, id=ids[0])
    for new_rows in (1, 0):
        assert load(ORDERS + twin, id=ids[1]).new_rows == new_rows
    assert Observation.objects.count() == 7


def test_a_copy_saved_anew_and_read_in_another_zone_is_asked_about():
    load(ORDERS)
    copy = ORDERS.replace("\n", "\r\n")
    job = load(copy, timezone="Asia/Kolkata")
    assert (job.state, job.question) == ("failed", "add")
    assert "dated 5.5 h later" in job.message
    assert load(ORDERS.replace("03-04", "03-05")).written_rows == 6
    assert load(copy, timezone="Asia/Kolkata", add=True).written_rows == 6


def test_undoing_observations_leaves_other_rows_and_the_results_follow(experiment):
    rows.observe(["u0"], 48, values=100)
    job = load(ORDERS)
    assert totals(experiment) == [(4, 109), (4, 12)]
    imports.update_results(undo(job))
    assert rows.figures(fresh(experiment).snapshot) == [(4, 100), (4, 0)]
    assert load(ORDERS).written_rows == 6


def test_undoing_assignments_gives_the_draft_back(experiment):
    load(ORDERS)
    totals(experiment)
    undo(Import.objects.get(kind="assignments"))
    draft = fresh(experiment)
    assert (draft.status, draft.started_at, draft.ask_first) == ("draft", None, False)
    assert not any(left.exists() for left in (draft.periods, draft.snapshots, Assignment.objects))
    lifecycle.start(draft.pk, ACTOR, timezone.now())
    assert totals(draft) == [(0, 0), (0, 0)]


def test_the_last_of_two_files_to_be_undone_gives_the_draft_back(experiment):
    first = Import.objects.get()
    second = load("user,variant,time\nz,green,2026-03-09\n", "assignments", experiment)
    undo(first)
    assert (totals(experiment), fresh(experiment).started_at.day) == ([(0, 0), (1, 0)], 9)
    undo(second)
    assert fresh(experiment).status == "draft"


def test_undoing_assignments_gives_a_running_experiment_its_own_start_back():
    started = timezone.now() - timedelta(hours=1)
    running = make_running(now=started)
    undo(load(UNITS, "assignments", running))
    running = fresh(running)
    assert (running.status, running.started_at) == ("running", started)
    assert running.periods.earliest("started_at").started_at == started
    assert set(running.arms.values_list("added_at", flat=True)) == {started}


def test_assignments_read_again_in_another_zone_move_and_move_back(experiment):
    def exposures():
        return sorted(Assignment.objects.values_list("unit", "arm", "period", "exposed_us"))

    before = exposures()
    again = load(UNITS, "assignments", experiment, timezone="Europe/Paris")
    assert (again.replaced_rows, totals(experiment)) == (8, [(4, 0), (4, 0)])
    assert fresh(experiment).started_at.isoformat() == "2026-03-02T23:30:00+00:00"
    undo(again)
    assert (exposures(), fresh(experiment).started_at.day) == (before, 3)


def test_undoing_links_parts_only_the_ids_that_the_file_joined(experiment):
    links.link("tablet", "u1")
    rows.observe(["phone", "tablet"], 48, values=[5, 7])
    job = load("anonymous_id,user_id\nphone,u1\ntablet,u1\n", "links")
    assert totals(experiment) == [(4, 0), (4, 12)]
    undo(job)
    assert (links.linked_ids("u1"), totals(experiment)) == ({"u1", "tablet"}, [(4, 0), (4, 7)])


def test_an_import_that_was_cut_short_is_undone_alone_or_with_the_one_that_finished_it(monkeypatch):
    undo(cut_short(monkeypatch, ObservationLoader, ORDERS))
    assert not Observation.objects.exists()
    cut_short(monkeypatch, ObservationLoader, ORDERS)
    assert undo(load(ORDERS)).message == "Undone: removed 6 rows."
    assert set(Import.objects.values_list("state", flat=True)) == {"undone"}


def test_a_second_reading_that_was_cut_short_is_undone_too(monkeypatch):
    load(ORDERS)
    undo(cut_short(monkeypatch, ObservationLoader, ORDERS, timezone="Asia/Tokyo"))
    assert hours() == [9] * 6


def test_an_undo_stops_an_import_that_is_still_writing(monkeypatch):
    write = ObservationLoader.store_rows

    def write_and_undo(self, batch):
        write(self, batch)
        imports.enqueue_undo(Import.objects.get(), ACTOR, timezone.now())

    monkeypatch.setattr(ObservationLoader, "batch_rows", 2)
    monkeypatch.setattr(ObservationLoader, "store_rows", write_and_undo)
    assert (load(ORDERS).state, Observation.objects.count()) == ("undoing", 2)
    work()
    assert (Import.objects.get().state, Observation.objects.count()) == ("undone", 0)


@pytest.fixture
def bundle(experiment):
    load(ORDERS)
    links.link("phone", "u1")
    content = exported(experiment, "bundle")
    for model in (Import, Experiment, Metric, LinkedId):
        model.objects.all().delete()
    Observation.with_removed.all().delete()
    return content


def assert_empty():
    assert not any(m.objects.exists() for m in (Experiment, Metric, Assignment, Observation))
    assert links.linked_ids("u1") == {"u1"}


def test_undoing_a_bundle_removes_its_experiment_metrics_and_rows(bundle):
    job = load(bundle, "bundle")
    work()
    assert job.experiment.days_running(timezone.now()) == 2
    undo(job)
    assert_empty()


def test_an_unfinished_bundle_cannot_start_and_is_finished_or_undone(bundle, monkeypatch):
    job = cut_short(monkeypatch, AssignmentLoader, bundle, "bundle")
    for step in (lifecycle.restore, lifecycle.start):
        with pytest.raises(Refused, match="import is not finished"):
            step(job.experiment_id, ACTOR, timezone.now())
    undo(job)
    assert_empty()
    cut_short(monkeypatch, ObservationLoader, bundle, "bundle")
    finished = load(bundle, "bundle")
    assert totals(finished.experiment) == [(4, 9), (4, 12)]
    undo(finished)
    assert_empty()


def test_a_bundle_that_the_release_left_unfinished_is_marked_by_the_upgrade(bundle, monkeypatch):
    job, plain = cut_short(monkeypatch, AssignmentLoader, bundle, "bundle"), make_draft("plain")
    Experiment.objects.update(unfinished=False, archived_at=None)
    migration = import_module("experiments.migrations.0009_mark_unfinished_bundles")
    migration.mark_unfinished(apps, None)
    assert (fresh(job.experiment).unfinished, fresh(plain).unfinished) == (True, False)
    assert load(bundle, "bundle").experiment.status == "closed"


def test_deleting_an_unfinished_bundles_draft_leaves_its_rows_to_undo(bundle, monkeypatch):
    job = cut_short(monkeypatch, ObservationLoader, bundle, "bundle")
    lifecycle.delete_draft(job.experiment_id, ACTOR, timezone.now())
    assert undo(job).message == "Undone: removed 1 row."


def test_final_figures_that_counted_an_undone_import_are_taken_again(experiment):
    job = load(ORDERS)
    lifecycle.ship(experiment.pk, "green", ACTOR, timezone.now())
    assert totals(experiment) == [(4, 9), (4, 12)]
    undo(job)
    work()
    ended = fresh(experiment)
    assert (rows.figures(ended.snapshot), ended.chosen_arm.key) == ([(4, 0), (4, 0)], "green")


def test_what_cannot_be_undone_says_why():
    now = timezone.now()
    released = Import.objects.create(state="done", written_rows=3, created_at=now, updated_at=now)
    for job, reason in (
        (released, "0.1.0 made this import.*Restore a backup"),
        (load(ORDERS, dry_run=True), "dry run"),
        (load("no,columns\n1,2\n"), "wrote nothing"),
        (undo(load(ORDERS)), "already"),
    ):
        with pytest.raises(Refused, match=reason):
            undo(job)


def test_the_api_undoes_in_the_background(api):
    route = f"/api/v1/imports/{load(ORDERS).pk}"
    queued = api.post(f"{route}/undo")
    assert (queued.status_code, queued.json()["state"]) == (202, "undoing")
    work()
    assert (api.get(route).json()["state"], Observation.objects.count()) == ("undone", 0)
    assert api.post(f"{route}/undo").status_code == 409


def test_the_page_asks_before_it_undoes(manager, viewer):
    job = load(ORDERS)
    outcome, url = (reverse(f"admin:import_{name}", args=[job.pk]) for name in ("outcome", "undo"))
    assert url in manager.get(outcome).text
    assert viewer.get(outcome).status_code == 403
    assert viewer.post(url).status_code == 403
    assert "every row that it added (6)" in manager.get(url).text
    assert "A worker is undoing it" in manager.post(url, follow=True).text
    work()
    assert "Undone: removed 6 rows." in manager.get(outcome).text


def test_the_command_lists_imports_and_undoes_one():
    job, out = load(ORDERS, name="orders.csv"), io.StringIO()
    call_command("undo_import", stdout=out)
    assert out.getvalue().startswith(f"{job.pk}: orders.csv (observations, done")
    call_command("undo_import", job.pk, stdout=out)
    assert not Observation.objects.exists()
    with pytest.raises(CommandError, match="There is no import"):
        call_command("undo_import", job.pk + 1)
