"""Reloading or double-clicking never does a thing twice, and a send goes where the form says."""

import re

import pytest
from django.utils import timezone

from experiments.admin.forms import submissions
from experiments.models import ApiKey, Experiment, Run, Submission
from experiments.models.reports import Channel, Delivery
from experiments.reports import sending
from tests.admin.people import signed_in, url, words
from tests.design.filling import Form
from tests.factories import make_draft
from tests.reports.helpers import make_channel, make_schedule

HOOK = "https://example.test/hook"


@pytest.fixture
def manager(db):
    return signed_in()


def test_a_reload_makes_no_second_key_but_a_fresh_page_does(manager):
    form = Form(manager, url("experiments_apikey_add"))

    assert "ma_client_" in form.submit(name="Shop").text
    again = manager.get(form.submit(name="Shop").url)

    assert submissions.REPEATED in words(again)
    assert ApiKey.objects.count() == 1
    Form(manager, form.path).submit(name="Shop")
    assert ApiKey.objects.count() == 2


def test_a_reload_does_not_replace_a_secret_again(manager):
    channel = make_channel(HOOK)
    form = Form(manager, url("experiments_channel_change", channel.pk))
    form.path = url("channel_secret", channel.pk)

    shown = re.search(r"<pre>(.+)</pre>", form.submit().text)[1]
    form.submit()

    assert Channel.objects.get().secret == shown != channel.secret


def test_a_second_click_on_delete_lands_where_the_first_did(manager):
    form = Form(manager, url("experiment_action", make_draft().pk, "delete"))

    assert form.save().url == form.save().url == url("index")
    assert not Experiment.objects.exists()


def test_a_form_with_errors_may_be_sent_again(manager):
    form = Form(manager, url("experiments_apikey_add"))

    assert ["required" in form.refused().text for _ in range(2)] == [True, True]
    assert not Submission.objects.exists()


def test_a_second_click_waits_for_the_first_and_never_acts(manager, monkeypatch):
    form = Form(manager, url("experiments_apikey_add"))
    form.submit(name="Shop")
    Submission.objects.update(led_to="")

    monkeypatch.setattr(submissions, "PAUSE_SECONDS", 0)
    assert submissions.UNDER_WAY in words(manager.get(form.submit(name="Shop").url))
    monkeypatch.setattr("time.sleep", lambda _: Submission.objects.update(led_to="/first/"))
    assert form.submit(name="Shop").url == "/first/"
    assert ApiKey.objects.count() == 1


def test_send_now_goes_once_and_to_whom_the_form_shows(manager):
    schedule = make_schedule(addresses=["old@example.com"])
    form = Form(manager, url("experiments_schedule_change", schedule.pk))
    form.path = url("schedule_send", schedule.pk)

    assert "Nothing was saved" in form.refused(addresses="no address").text
    form.save(addresses="new@example.com")
    form.save(addresses="new@example.com")

    assert [one.recipient for one in Delivery.objects.all()] == ["new@example.com"]


def test_a_test_goes_to_the_url_that_the_form_shows(manager):
    channel = make_channel(HOOK, allow_private=False)
    form = Form(manager, url("experiments_channel_change", channel.pk))
    form.path = url("channel_test", channel.pk)

    form.save(url=f"{HOOK}/new")

    assert Delivery.objects.get().channel.url == f"{HOOK}/new"


def test_a_delivery_that_waits_to_retry_can_be_sent_at_once(manager):
    now = timezone.now()
    sending.send_test(make_channel(HOOK), now)
    page = url("experiments_delivery_change", Delivery.objects.get().pk)
    assert "Send again" not in words(manager.get(page))
    Delivery.objects.update(attempts=1)
    Run.objects.update(attempts=1, available_at=now.replace(year=now.year + 4))

    assert "Send again" in words(manager.get(page))
    manager.post(url("delivery_retry", Delivery.objects.get().pk))

    assert Run.objects.get().available_at <= timezone.now()
