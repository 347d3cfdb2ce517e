import gzip
import io
import json
import zipfile

import polars as pl
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.urls import reverse
from django.utils import timezone

from experiments.events import erasure
from experiments.models import Assignment, Observation, Run
from experiments.models.imports import Import, Upload
from experiments.models.reports import Schedule
from experiments.reports import deliveries
from experiments.reports.digests import current_digest
from experiments.serving import links
from experiments.transfer import uploads
from experiments.transfer.imports.observations import ObservationLoader
from tests.factories import ACTOR, make_draft, make_running
from tests.metrics.rows import enrol, named, observe, update
from tests.transfer.importing import cut_short, exported, load, stored, undo, work

pytestmark = pytest.mark.django_db

DEVICE = "device-of-hers"
PEOPLE = ["ada@example.com", 'Zoë "Z" O\\Neil', "48213377" + "0123456789abcdef" * 5]


def columns_holding(unit):
    """Every cell of every table is searched, as text and as bytes, for the start of the id."""
    start = unit[:30]
    spellings = {
        start,
        start.replace('"', '""'),
        *(json.dumps(start, ensure_ascii=e)[1:-1] for e in (True, False)),
    }
    needles = {text.encode(code) for text in spellings for code in ("utf-8", "utf-16-le", "cp1252")}
    found = set()
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names(cursor):
            cursor.execute(f"SELECT * FROM {connection.ops.quote_name(table)}")
            names = [column[0] for column in cursor.description]
            for row in cursor.fetchall():
                for name, cell in zip(names, row, strict=True):
                    data = (
                        bytes(cell) if isinstance(cell, bytes | memoryview) else str(cell).encode()
                    )
                    data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
                    if any(needle in data for needle in needles):
                        found.add(f"{table.removeprefix('experiments_')}.{name}")
    return found


def cell(text):
    return '"' + text.replace('"', '""') + '"'


def orders(*units):
    return "unit,event,time\n" + "".join(f"{cell(u)},purchase,2026-03-03 10:00\n" for u in units)


def save(content, name="file.csv"):
    return uploads.save_upload(io.BytesIO(content).read, len(content), name, None, timezone.now())


@pytest.mark.parametrize("unit", PEOPLE)
def test_no_column_of_any_table_keeps_an_erased_id(unit, api, monkeypatch):
    Schedule.objects.create(name="All", addresses=["pam@example.com"], alerts=True)
    unmatched = make_running("unmatched", metric="visit", testers=[{"unit": unit, "arm": "green"}])
    enrol(unmatched, named("user", 60), 0)
    observe([unit, *named("zz", 60)], event="visit")
    update(unmatched, 48)
    load(
        f"anonymous_id,user_id\n{DEVICE},{cell(unit)}\n{DEVICE},bob\n", "links", skip_bad_rows=True
    )

    draft, text = make_draft(), orders(unit, DEVICE, "bob")
    exposures = f"unit,arm,time\n{cell(unit)},green,2026-03-03\n{cell(unit)},control,2026-03-04\n"
    for zone in ("UTC", "Asia/Tokyo"):
        load(exposures, "assignments", draft, skip_bad_rows=True, timezone=zone)
        load(text, timezone=zone, name=f"orders of {unit}.csv")
    undo(load(text, event_name="refund"))
    key = Observation.objects.get(unit=unit, event="purchase").key
    load(f"id,unit,event,time\n{cell(key)},eve,purchase,2026-03-03\n")
    load(
        f"unit,event,time,properties\neve,a,{cell(unit)},\n"
        f"eve,a,2026-03-03,{cell('x' * 25 + ' ' + unit)}\n"
    )
    load(f"{cell(unit)},purchase,2026-03-03\n")
    load(text, where=f"unit={unit}", dry_run=True)
    cut_short(monkeypatch, ObservationLoader, text, event_name="view")
    for content in (text.encode("utf-16"), text.encode("cp1252"), gzip.compress(text.encode())):
        api.post("/api/v1/imports?kind=observations&dry_run=true", content, "text/csv")
    api.post("/api/v1/imports?kind=bundle&dry_run=true", exported(draft, "bundle"), "text/csv")
    work()
    deliveries.keep_message(
        current_digest(None, timezone.now()), ["pam@example.com"], now=timezone.now()
    )
    Run.objects.filter(job="import").update(error=f"KeyError: '{unit}'")
    api.post("/api/v1/imports?kind=observations", text.encode(), "text/csv")
    assert columns_holding(unit) >= {
        *("import.faults", "import.message", "import.name", "import.options", "run.error"),
        *("uploadpart.data", "undoentry.row", "snapshot.results_json", "activity.text"),
    }

    assert erasure.erase(DEVICE, ACTOR, timezone.now()).uploads == 5
    assert columns_holding(unit) == columns_holding(DEVICE) == set()

    work()
    assert "may have held a unit that was erased" in Import.objects.first().message
    for job in Import.objects.filter(replaced_rows__gt=0, dry_run=False):
        undo(job)
    assert columns_holding(unit) == columns_holding(DEVICE) == set()
    assert ("bob",) in stored("unit")
    assert not Assignment.objects.filter(experiment=draft).exists()


def test_an_old_dry_run_neither_shows_nor_imports_an_erased_unit(manager):
    file = SimpleUploadedFile("orders.csv", orders("ada", "bob").encode())
    start = reverse("admin:experiments_import_changelist")
    preview = manager.post(start, {"file": file, "kind": "observations"}).url
    outcome = manager.post(preview, {"start": "dry_run"}).url
    work()
    erasure.erase("ada", ACTOR, timezone.now())
    assert manager.get(preview).status_code == 404
    assert "Import now" not in manager.get(outcome).text
    assert "has been deleted" in manager.post(outcome, {"start": "import"}, follow=True).text
    work()
    assert not Observation.objects.exists()


def test_an_upload_stays_unless_it_may_hold_the_id(monkeypatch):
    monkeypatch.setattr(uploads, "PART_BYTES", 5)
    others = save(orders("bob@example.com").encode())
    save(orders("ada@example.com").encode())
    erasure.erase("ada@example.com", ACTOR, timezone.now())
    assert Upload.objects.get() == others


def test_an_import_that_is_under_way_leaves_out_a_unit_erased_meanwhile(monkeypatch):
    unit, sift = PEOPLE[0], ObservationLoader.sift
    links.link(DEVICE, unit)

    def erase_then_sift(self, items):
        erasure.erase(unit, ACTOR, timezone.now())
        return sift(self, items)

    monkeypatch.setattr(ObservationLoader, "sift", erase_then_sift)
    job = load(orders(unit, DEVICE, "bob") + f"eve,purchase,{unit}\n", skip_bad_rows=True)
    assert (stored("unit"), job.bad_rows, job.erased) == ([("bob",)], 1, [])
    assert columns_holding(unit) == set()


def test_other_peoples_ids_and_figures_stay_in_messages():
    text = "unit,arm,time\n" + "".join(
        f"{u},{a},2026-03-03\n" for u in (2, 42) for a in ("control", "green")
    )
    job = load(text, "assignments", make_draft())
    erasure.erase("2", ACTOR, timezone.now())
    job.refresh_from_db()
    assert [fault["cause"] for fault in job.faults] == [
        "unit “[erased]” is in two arms: “green” here, and “control” on line 2.",
        "unit “42” is in two arms: “green” here, and “control” on line 4.",
    ]


def packed(form, *units):
    frame, file = pl.DataFrame({"unit": units}), io.BytesIO()
    if form == "gzip":
        return gzip.compress(frame.write_csv().encode())
    if form == "zip":
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("orders.csv", frame.write_csv())
    else:
        getattr(frame, f"write_{form}")(file)
    return file.getvalue()


@pytest.mark.parametrize("form", ["gzip", "zip", "excel", "parquet"])
@pytest.mark.parametrize(("hers", "his"), [(PEOPLE[0], "bob@example.com"), (482133771, 9)])
def test_a_packed_upload_stays_unless_it_holds_the_id_or_cannot_be_searched(form, hers, his):
    others = save(packed(form, his))
    save(packed(form, his, hers))
    save(packed(form, his)[:-9])
    save(gzip.compress(packed(form, his)))
    assert erasure.erase(str(hers), ACTOR, timezone.now()).uploads == 3
    assert Upload.objects.get() == others
