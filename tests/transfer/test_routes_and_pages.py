import io

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse
from django.utils import timezone

from experiments.access import roles
from experiments.jobs import runs
from experiments.models import Assignment, Observation
from experiments.models.imports import Import, Upload
from experiments.transfer import imports, uploads
from tests.factories import make_draft, make_running

pytestmark = pytest.mark.django_db

EVENTS = b"unit,event,time\na,buy,03/04/2026\n"
IMPORTS = "admin:experiments_import_changelist"


def work():
    for run in runs.plan(imports.JOBS, timezone.now()):
        runs.perform({job.name: job for job in imports.JOBS}, run, timezone.now())


def file(content, name="test.csv"):
    return {"file": SimpleUploadedFile(name, content)}


def test_the_api_imports_in_the_background_and_reports_the_outcome(api):
    queued = api.post("/api/v1/imports?kind=observations&date_order=day-first", EVENTS, "text/csv")
    assert (queued.status_code, queued.json()["state"]) == (202, "waiting")
    work()
    status = api.get(f"/api/v1/imports/{queued.json()['id']}").json()
    assert (status["state"], status["written_rows"]) == ("done", 1)
    assert Observation.objects.get().occurred_at.month == 4


@pytest.mark.parametrize(
    "query", ["", "kind=assignments", "kind=links&dryrun=1", "kind=links&decimal=dot"]
)
def test_the_api_refuses_a_wrong_import_before_storing_it(api, query):
    assert api.post(f"/api/v1/imports?{query}", EVENTS, "text/csv").status_code == 400
    assert not Upload.objects.exists()


def test_a_nul_in_an_imports_options_is_refused_by_name(api):
    route = "/api/v1/imports?kind=assignments&experiment="
    assert api.post(f"{route}a%00b", EVENTS, "text/csv").status_code == 404
    assert "NUL" in api.post(f"{route}{make_draft().key}&unit=a%00b", EVENTS, "text/csv").text


def test_an_oversized_upload_is_refused(api, admin_client, monkeypatch):
    monkeypatch.setattr(uploads, "MAX_UPLOAD_BYTES", 10)
    assert api.post("/api/v1/imports?kind=links", EVENTS, "text/csv").status_code == 413
    assert "is limited to" in admin_client.post(reverse("admin:analyze_file"), file(EVENTS)).text
    assert not Upload.objects.exists()


def test_an_oversized_upload_is_refused_unread_and_a_forged_one_still_fails(admin_client):
    admin_client.handler.enforce_csrf_checks = True
    admin_client.get(reverse(IMPORTS))
    body = io.BytesIO(b"never read")
    claimed = {"CONTENT_LENGTH": str(2 * uploads.MAX_UPLOAD_BYTES), "wsgi.input": body}
    refusal = admin_client.post(reverse(IMPORTS), file(EVENTS), **claimed)
    assert (refusal.status_code, refusal.text, body.tell()) == (413, uploads.TOO_LARGE, 0)
    assert admin_client.post(reverse(IMPORTS), file(EVENTS) | {"kind": "links"}).status_code == 403


def test_exports_stream_to_admin_keys_and_signed_in_people_only(api_as, admin_client, client):
    page = reverse("admin:experiment_export", args=[make_running().pk, "results"])
    route = "/api/v1/experiments/checkout/export/"
    for response in (api_as("admin").get(f"{route}results"), admin_client.get(page)):
        assert 'filename="checkout-results.csv"' in response["Content-Disposition"]
        assert b"primary,purchase,,green" in b"".join(response.streaming_content)
    assert api_as("admin").get(f"{route}other").status_code == 404
    assert api_as("server").get(f"{route}assignments").status_code == 403
    assert client.get(page).status_code == 302


def test_an_upload_is_previewed_then_analysed_with_its_text_kept_as_text(admin_client):
    content = b"Variant,Users,Conversions\n<b>new,5000,600\ncontrol,5000,500\n"
    url = admin_client.post(reverse("admin:analyze_file"), file(content)).url
    assert '<option value="Users" selected>' in admin_client.get(url).text
    question = {"arm": "Variant", "metric": "Conversions", "count": "Users", "run": 1}
    page = admin_client.get(url, question).text
    assert "Ship &lt;b&gt;new" in page
    assert "<b>new" not in page


def test_a_page_names_its_own_field_where_the_command_names_an_option(admin_client):
    content = b"date,arm,y\n03/04/2026,a,1\n03/04/2026,b,0\n"
    url = admin_client.post(reverse("admin:analyze_file"), file(content)).url
    page = admin_client.get(url, {"arm": "arm", "metric": "y", "date": "date", "run": 1})
    assert "Set “Date order” to day-first or month-first." in page.text


def test_a_dry_run_leads_to_the_import_without_the_bad_rows(admin_client):
    content = b"user,arm,date\na,green,2026-03-03\nb,blue,2026-03-03\n"
    url = admin_client.post(reverse(IMPORTS), file(content) | {"kind": "assignments"}).url
    outcome = admin_client.post(url, {"experiment": make_draft().pk, "start": "dry_run"}).url
    assert "Waiting for a worker" in admin_client.get(outcome).text
    work()
    assert "There is no arm “blue”" in admin_client.get(outcome).text
    assert not Assignment.objects.exists()
    admin_client.post(outcome, {"start": "skip_bad_rows"})
    work()
    assert Assignment.objects.get().unit == "a"
    assert "Bad rows left out" in admin_client.get(reverse(IMPORTS)).text


def test_a_viewer_cannot_upload_and_nobody_reads_anothers_upload(
    admin_client, client, django_user_model
):
    url = admin_client.post(reverse("admin:analyze_file"), file(EVENTS)).url
    user = django_user_model.objects.create_user("ada")
    roles.give_role(user, roles.VIEWER)
    client.force_login(user, "django.contrib.auth.backends.ModelBackend")
    assert client.get(reverse(IMPORTS)).status_code == 200
    assert client.post(reverse(IMPORTS), file(EVENTS) | {"kind": "links"}).status_code == 403
    roles.give_role(user, roles.PRODUCT_MANAGER)
    assert client.get(url).status_code == 404
    assert (Upload.objects.count(), Import.objects.count()) == (1, 0)


@pytest.mark.browser
@pytest.mark.django_db(transaction=True)
def test_a_person_imports_a_file_and_sees_the_job_finish(
    browser, live_server, admin_client, monkeypatch
):
    monkeypatch.setattr(runs, "nudge", lambda run_ids: None)
    page, errors = browser.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    session = admin_client.cookies["manyarm_session"]
    page.context.add_cookies(
        [{"name": session.key, "value": session.value, "url": live_server.url}]
    )
    page.goto(live_server.url + reverse(IMPORTS))
    page.set_input_files("#id_file", {"name": "e.csv", "mimeType": "text/csv", "buffer": EVENTS})
    page.click("text=Upload and preview")
    page.click("text=How the file is read")
    page.select_option("#id_date_order", "month-first")
    page.click("text=Import now")
    page.wait_for_selector("text=Waiting for a worker")
    work()
    page.wait_for_selector("text=Imported 1 new row.")
    page.close()
    assert (Observation.objects.get().occurred_at.month, errors) == (3, [])
