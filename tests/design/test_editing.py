from datetime import timedelta

import pytest

from experiments.design import editing, lifecycle
from experiments.design.definitions import describe_experiment
from experiments.errors import Refused, Stale
from experiments.models import Experiment
from tests.factories import ACTOR, LAUNCH, make_draft, make_metric, make_running

pytestmark = pytest.mark.django_db


def test_two_people_editing_different_fields_both_keep_their_work():
    experiment = make_draft()
    seen = describe_experiment(experiment)
    editing.edit_experiment(experiment.pk, seen | {"name": "Ann's"}, "ann", LAUNCH, seen=seen)
    both = editing.edit_experiment(experiment.pk, seen | {"traffic": 0.5}, "bob", LAUNCH, seen=seen)
    assert (both.name, both.traffic) == ("Ann's", 0.5)
    with pytest.raises(Stale, match="name"):
        editing.edit_experiment(experiment.pk, seen | {"name": "Bob's"}, "bob", LAUNCH, seen=seen)


def test_a_copy_is_a_new_draft_that_assigns_independently():
    original = make_running(tags=["web"], testers=[{"unit": "qa", "arm": "green"}])
    copies = [editing.create_experiment(editing.copy_of(original), ACTOR, LAUNCH) for _ in "12"]
    assert [copy.key for copy in copies] == ["checkout-copy", "checkout-copy-2"]
    assert describe_experiment(copies[0])["testers"] == describe_experiment(original)["testers"]
    assert copies[0].salt != original.salt


def test_time_spent_paused_is_not_counted_and_enrolment_stays_closed():
    def day(number):
        return LAUNCH + timedelta(days=number)

    pk = make_running().pk
    lifecycle.close_enrolment(pk, ACTOR, day(1))
    assert lifecycle.pause(pk, ACTOR, day(2)).days_running(day(4)) == 2
    resumed = lifecycle.resume(pk, ACTOR, day(5))
    assert (resumed.status, resumed.days_running(day(6))) == ("closed", 3)


def test_a_payload_of_true_is_not_one_of_1():
    def edit(payload):
        arms = [{"key": "off"}, {"key": "on", "payload": {"show": payload}}]
        return describe_experiment(editing.edit_experiment(pk, {"arms": arms}, ACTOR, LAUNCH))

    pk = make_draft().pk
    edit(1)
    assert edit(True)["arms"][1]["payload"]["show"] is True
    lifecycle.start(pk, ACTOR, LAUNCH)
    with pytest.raises(Refused, match="two payloads"):
        edit(1)


def test_describing_takes_no_query_for_each_guardrail(django_assert_num_queries):
    guardrails = [{"metric": make_metric(key).key, "tolerance": 0.1} for key in "abcd"]
    experiment = Experiment.objects.get(pk=make_draft(guardrails=guardrails).pk)
    with django_assert_num_queries(7):
        assert describe_experiment(experiment)["guardrails"] == guardrails
