"""The log is only a log, and what an earlier release kept in it alone is carried over."""

from importlib import import_module

import pytest
from django.apps import apps
from django.contrib.auth.models import User

from experiments import demo
from experiments.access.people import request_reset
from experiments.design import editing, lifecycle
from experiments.events.erasure import erase
from experiments.models import Activity, Arm, Experiment, Installation, PasswordRequest, Pause
from experiments.models.reports import Message
from experiments.results.analysis import analyse
from tests.factories import ACTOR, make_metric, make_running
from tests.metrics.rows import at, fill, observe, update
from tests.reports.helpers import WON, make_winner, work

pytestmark = pytest.mark.django_db


def make_interrupted():
    """Paused in hours 24 to 72, and from 120. An arm joins in the middle of the first pause."""
    pk = make_running("interrupted").pk
    lifecycle.close_enrolment(pk, ACTOR, at(1))
    lifecycle.resume(pk, ACTOR, at(2))
    lifecycle.pause(pk, ACTOR, at(24))
    editing.add_arm(pk, {"key": "late"}, ACTOR, at(48))
    lifecycle.resume(pk, ACTOR, at(72))
    return lifecycle.pause(pk, ACTOR, at(120))


def stored_state():
    return [
        list(Pause.objects.order_by("started_at").values_list("started_at", "ended_at")),
        list(Arm.objects.order_by("pk").values_list("retired_by", "shipped_by")),
        list(Experiment.objects.values_list("erasures", flat=True)),
        list(PasswordRequest.objects.values_list("user", "requested_at")),
        list(Message.objects.order_by("pk").values_list("key", flat=True)),
    ]


def test_an_added_arms_age_needs_no_log():
    experiment = make_interrupted()
    Activity.objects.all().delete()
    ages = [analyse(experiment, at(hours)).history.arm_days[2] for hours in (60, 96, 240)]
    assert ages == [0, 1, 2]


def test_an_alert_needs_no_log():
    make_winner()
    Activity.objects.all().delete()
    work(at(WON))
    assert "Shipped green for everyone." in Message.objects.get().content["summary"]


def test_the_demo_stays_away_without_the_log():
    Installation.objects.create(demo_added_at=at(0))
    demo.add_demo(at(1))
    assert not Experiment.objects.exists()


def test_the_migration_finds_in_the_log_what_the_services_store():
    lifecycle.roll_back(make_interrupted().pk, ACTOR, at(130))
    winner = make_winner()
    lifecycle.roll_back(winner.pk, ACTOR, at(WON + 1))
    make_metric("crash", higher_is_better=False)
    guardrails = [{"metric": "crash", "tolerance": 0.02}]
    guarded = make_running("guarded", arms=["control", "green", "red"], guardrails=guardrails)
    for arm, units in enumerate(fill(guarded, [20, 21, 22])):
        observe(units[: 150 if arm == 2 else 10], event="crash")
    update(guarded, 48)
    work(at(WON))
    erase(units[0], ACTOR, at(WON))
    User.objects.create_user("vic", "vic@example.com", "a password")
    for hours in (1, 2):
        request_reset("vic@example.com", at(hours))
    expected = stored_state()
    assert expected[0] == [(at(24), at(72)), (at(120), at(130))]
    assert Arm.objects.exclude(shipped_by=None).get().key == "green"
    assert Arm.objects.exclude(retired_by=None).get().key == "red"

    Pause.objects.all().delete()
    PasswordRequest.objects.all().delete()
    Arm.objects.update(retired_by=None, shipped_by=None)
    Experiment.objects.update(erasures=0)
    released_key = f"arm_retired:{guarded.pk}:{Activity.objects.get(kind='arm_retired').pk}"
    assert Message.objects.filter(kind="alert.arm_retired").update(key=released_key) == 1
    import_module("experiments.migrations.0004_fill_state_from_the_log").fill_state(apps, None)
    assert stored_state() == expected
