import json
import logging
from datetime import timedelta

import pytest
from django.contrib import admin
from django.db import DatabaseError, connection, transaction
from django.http import HttpResponse
from django.test import Client
from django.urls import path

from experiments.jobs import broker, runs
from experiments.models import LinkedId, Run
from manyarm.logs import Formatter
from tests.factories import LAUNCH, make_key

UNIT = "ada@example.com"


def broken(request, token):
    return {}[UNIT]


urlpatterns = [
    path("admin/", admin.site.urls),  # error pages link to it
    path("shared/<token>", broken),
    path("form/<token>", lambda request, token: HttpResponse()),
]


@pytest.fixture
def entries(caplog, monkeypatch):
    monkeypatch.setenv("MANYARM_LOG_FORMAT", "json")
    caplog.handler.setFormatter(Formatter())
    return lambda: [json.loads(line) for line in caplog.text.splitlines()]


@pytest.mark.urls(__name__)
@pytest.mark.parametrize("form", ["json", "text"])
def test_a_failed_request_logs_its_route_and_place_but_no_path_or_value(
    db, entries, caplog, monkeypatch, form
):
    monkeypatch.setenv("MANYARM_LOG_FORMAT", form)
    client = Client(raise_request_exception=False, enforce_csrf_checks=True)
    assert client.get("/shared/s3cret").status_code == 500
    assert client.post("/form/s3cret").status_code == 403
    for wanted in ("/shared/<token>", "/form/<token>", "KeyError", "in broken"):
        assert wanted in caplog.text
    assert "s3cret" not in caplog.text
    assert UNIT not in caplog.text


def test_a_database_error_in_a_job_is_logged_and_stored_without_the_row(db, entries, caplog):
    def work(run, now):
        with transaction.atomic():
            LinkedId.objects.bulk_create([LinkedId(unit=UNIT, person=UNIT) for _ in range(2)])

    run = runs.request("clash", 7, LAUNCH)
    runs.perform({"clash": runs.Job("clash", work)}, run.pk, LAUNCH + timedelta(seconds=1))
    (entry,) = entries()
    assert (entry["level"], entry["job"], entry["subject"]) == ("error", "clash", 7)
    assert "unique" in entry["errors"][0]["error"].lower()
    assert UNIT not in caplog.text + Run.objects.get().error


def test_a_value_quoted_in_the_first_line_of_a_database_error_is_left_out(db, entries, caplog):
    sql = "SELECT json_extract('{}', %s)" if connection.vendor == "sqlite" else "SELECT %s::int"
    with pytest.raises(DatabaseError, match=UNIT) as caught, connection.cursor() as cursor:
        cursor.execute(sql, [UNIT])
    logging.getLogger("experiments").error("Failed: %s", caught.value)
    assert "SQL" in entries()[0]["message"]
    assert UNIT not in caplog.text


def test_a_failed_celery_task_does_not_log_its_message(entries, caplog):
    broker.app.task(broken).apply([None, None])
    assert entries()[0]["errors"][0]["error"] == "KeyError"
    assert UNIT not in caplog.text


def test_a_traceback_written_into_a_message_keeps_only_its_places(entries):
    text = f'Raised\nTraceback (most recent call last):\n  File "a.py", line 3\nKeyError: {UNIT}'
    logging.getLogger("_granian").error(text)
    assert entries()[0]["message"] == 'Raised\nFile "a.py", line 3'


def test_keys_and_passwords_in_a_message_are_hidden(db, entries):
    logging.getLogger("kombu").warning("%s at redis://:p@ss@cache:6379/0", make_key())
    assert entries()[0]["message"] == "[hidden] at redis://[hidden]@cache:6379/0"
