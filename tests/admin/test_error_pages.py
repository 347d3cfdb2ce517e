from unittest.mock import Mock

import pytest
from django.test import Client

from experiments.results import cadence
from tests.admin.people import signed_in, url

pytestmark = pytest.mark.django_db


def test_a_form_that_is_out_of_date_says_what_to_do():
    no_token = Client(enforce_csrf_checks=True).post(url("login"))
    unsealed = signed_in().post(url("experiments_experiment_add"))

    assert (no_token.status_code, unsealed.status_code) == (403, 400)
    assert "reload the page" in no_token.text
    assert "Open the page afresh" in unsealed.text


def test_a_crash_says_whom_to_tell_and_nothing_of_its_cause(monkeypatch):
    monkeypatch.setattr(cadence, "overdue_updates", Mock(side_effect=KeyError("private")))
    client = signed_in()
    client.raise_request_exception = False

    page = client.get(url("index"))

    assert page.status_code == 500
    assert "tell whoever runs Manyarm" in page.text
    assert "private" not in page.text
