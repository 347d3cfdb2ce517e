import pytest
from django.utils import timezone

from experiments.models import Assignment, LinkedId, Observation
from experiments.transfer import imports
from experiments.transfer.exports import export
from manyarm_sdk.units import unit_id
from tests.admin.people import url, words
from tests.factories import ACTOR, make_draft, make_running
from tests.metrics.rows import enrol, named
from tests.sdk.relay import CASES

PLACEHOLDERS, REAL = CASES["ids"]["placeholders"], CASES["ids"]["real"]


def refusals(api, unit):
    """What each route that takes a unit says against it."""
    ask = {"experiment": "checkout", "unit": unit}
    replies = [
        api.post("/api/v1/assign", ask),
        api.post("/api/v1/assign/batch", {"requests": [ask]}),
        api.post("/api/v1/exposures", {"exposures": [ask | {"arm": "green", "period": 1}]}),
        api.post("/api/v1/observations", {"observations": [{"unit": unit, "event": "purchase"}]}),
        api.post("/api/v1/links", {"anonymous": f"before {unit}", "unit": unit}),
        api.post("/api/v1/links", {"anonymous": unit, "unit": f"after {unit}"}),
        api.post("/ofrep/v1/evaluate/flags", {"context": {"targetingKey": unit}}),
        api.post("/ofrep/v1/evaluate/flags/checkout", {"context": {"targetingKey": unit}}),
        api.post("/v1/batch", {"batch": [{"userId": unit, "event": "purchase"}]}),
    ]
    return {"placeholder" in reply.text for reply in replies}


def test_no_route_takes_a_placeholder_for_an_id(api):
    make_running()
    assert [unit for unit in PLACEHOLDERS if refusals(api, unit) != {True}] == []
    assert not any(model.objects.exists() for model in (Assignment, LinkedId, Observation))


def test_real_ids_that_look_like_one_still_work(api):
    make_running()
    assert [unit for unit in [*REAL, 0] if refusals(api, unit) != {False}] == []
    assert set(Assignment.objects.values_list("unit", flat=True)) == set(REAL)


def test_the_python_sdk_agrees():
    assert list(filter(unit_id, PLACEHOLDERS + REAL)) == REAL


@pytest.mark.parametrize("placeholder", ["undefined", "null"])
def test_visitors_who_send_a_placeholder_as_their_user_id_stay_apart(api, placeholder):
    visitors = named("visitor", 60)
    batch = [{"userId": placeholder, "anonymousId": one, "event": "purchase"} for one in visitors]
    assert api.post("/v1/batch", {"batch": batch}).json()["accepted"] == 60
    assert set(Observation.objects.values_list("unit", flat=True)) == set(visitors)
    assert api.post("/api/v1/links", {"anonymous": "visitor-0", "unit": 7}).json()["created"]


def test_a_placeholder_for_the_anonymous_id_links_nothing(api):
    messages = [{"type": "identify", "userId": 7, "anonymousId": one} for one in ("undefined", 0)]
    api.post("/v1/batch", {"batch": messages})
    assert sorted(LinkedId.objects.values_list("unit", flat=True)) == ["0", "7"]


def test_the_lookup_says_what_a_placeholder_gets(manager):
    make_running()
    assert "This is a placeholder" in words(manager.get(url("unit_lookup"), {"unit": "null"}))


@pytest.mark.parametrize(
    ("kind", "header", "row"),
    [
        ("observations", "unit,event,time", "{},purchase,2026-03-04T10:00:00Z"),
        ("assignments", "unit,arm,time", "{},green,2026-03-04T10:00:00Z"),
        ("links", "anonymous,unit", "{},ann"),
        ("links", "unit,anonymous", "{0},before {0}"),
    ],
)
def test_a_placeholder_in_a_file_is_a_bad_row(db, tmp_path, kind, header, row):
    units = ["0", "undefined", "None", "[object Object]", "Nan"]
    (tmp_path / "file").write_text("\n".join([header, *map(row.format, units)]))
    experiment = make_draft() if kind == "assignments" else None
    options = {"skip_bad_rows": True}
    job = imports.new_import("file", kind, options, ACTOR, timezone.now(), experiment)
    imports.perform(job, tmp_path / "file")
    job.refresh_from_db()
    assert (job.new_rows, [fault["line"] for fault in job.faults]) == (2, [3, 4, 5])


def test_a_bundle_keeps_a_placeholder_that_was_stored_before(db, tmp_path):
    experiment = make_running()
    enrol(experiment, ["undefined"], 1)
    (tmp_path / "file").write_bytes(b"".join(export(experiment, "bundle", timezone.now()).chunks))
    Assignment.objects.all().delete()
    imports.perform(
        imports.new_import("file", "bundle", {}, ACTOR, timezone.now(), None), tmp_path / "file"
    )
    assert Assignment.objects.get().unit == "undefined"
