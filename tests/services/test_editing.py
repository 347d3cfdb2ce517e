from datetime import timedelta

import pytest

from experiments.services import editing, lifecycle
from experiments.services.definitions import describe
from experiments.services.errors import Stale
from tests.factories import ACTOR, LAUNCH, make_draft, make_running

pytestmark = pytest.mark.django_db


def test_two_people_editing_different_fields_both_keep_their_work():
    experiment = make_draft()
    seen = describe(experiment)
    editing.edit_experiment(experiment.pk, seen | {"name": "Ann's"}, "ann", LAUNCH, seen=seen)
    both = editing.edit_experiment(experiment.pk, seen | {"traffic": 0.5}, "bob", LAUNCH, seen=seen)
    assert (both.name, both.traffic) == ("Ann's", 0.5)
    with pytest.raises(Stale, match="name"):
        editing.edit_experiment(experiment.pk, seen | {"name": "Bob's"}, "bob", LAUNCH, seen=seen)


def test_a_copy_is_a_new_draft_that_assigns_independently():
    original = make_running(tags=["web"], testers=[{"unit": "qa", "arm": "green"}])
    copies = [editing.create_experiment(editing.copy_of(original), ACTOR, LAUNCH) for _ in "12"]
    assert [copy.key for copy in copies] == ["checkout-copy", "checkout-copy-2"]
    assert describe(copies[0])["testers"] == describe(original)["testers"]
    assert copies[0].salt != original.salt


def test_time_spent_paused_is_not_counted_and_enrolment_stays_closed():
    def day(number):
        return LAUNCH + timedelta(days=number)

    pk = make_running().pk
    lifecycle.close_enrolment(pk, ACTOR, day(1))
    assert lifecycle.pause(pk, ACTOR, day(2)).days_running(day(4)) == 2
    resumed = lifecycle.resume(pk, ACTOR, day(5))
    assert (resumed.status, resumed.days_running(day(6))) == ("closed", 3)
