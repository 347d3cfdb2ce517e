"""Colleagues share an arm, whatever happens to the experiment."""

import pytest
from django.core.exceptions import ValidationError
from django.urls import reverse

from experiments.admin.design.snippets import snippets
from experiments.design import lifecycle
from experiments.design.editing import edit_experiment
from experiments.events.erasure import erase
from experiments.events.expiry import expire
from experiments.models import Account, Assignment, Conflict, ExclusionGroup, Experiment
from experiments.serving import accounts
from experiments.serving.links import link
from tests.accounts.companies import ask, open_test, set_weights
from tests.design.filling import Form, text_of
from tests.factories import ACTOR, make_draft
from tests.metrics.rows import at, update

pytestmark = pytest.mark.django_db


def green_then_control(**values):
    """Acme is drawn into Green, and then all new accounts get the control."""
    experiment = open_test(**values)
    set_weights(experiment, [0, 1], 0.5)
    assert ask("ann", "acme").arm == "green"
    set_weights(experiment, [1, 0])
    return experiment


def answer(reply):
    return reply.arm, reply.reason, reply.enrolled


def test_a_new_colleague_joins_the_accounts_arm_and_period_after_weights_have_moved():
    green_then_control()

    assert answer(ask("bob", "acme", 3, enrol=False)) == ("green", "preview", False)
    assert answer(ask("bob", "acme", 3)) == ("green", "assigned", True)
    assert ask("cy", "other", 3).arm == "control"
    rows = Assignment.objects.order_by("unit").values_list("account__key", "arm", "period")
    assert list(rows) == [("acme", 1, 2), ("acme", 1, 2), ("other", 0, 3)]


def test_a_preview_draws_no_account_and_is_honoured_when_it_is_shown():
    experiment = open_test()
    set_weights(experiment, [0, 1], 0.5)
    previewed = ask("ann", "acme", enrol=False)
    assert not Account.objects.exists()
    set_weights(experiment, [1, 0])

    assert ask("ann", "acme", 3, period=previewed.period).arm == previewed.arm == "green"


def test_of_two_colleagues_who_arrive_at_once_the_first_stored_decides(monkeypatch):
    experiment = open_test()
    set_weights(experiment, [1, 0], 0.5)
    store = accounts.store_accounts

    def after_another_host(new):
        store([accounts.NewAccount(experiment.pk, "acme", 1, 1)])
        return store(new)

    monkeypatch.setattr(accounts, "store_accounts", after_another_host)

    assert ask("bob", "acme").arm == "green"
    assert list(Assignment.objects.values_list("arm", "period")) == [(1, 1)]


def test_a_batch_gives_each_account_one_arm_however_its_id_is_spelled(api):
    open_test()
    requests = [
        {
            "experiment": "checkout",
            "unit": f"{n}{type(company)}",
            "attributes": {"company": company},
        }
        for n in range(30)
        for company in (n, str(n), float(n))
    ]
    replies = api.post("/api/v1/assign/batch", {"requests": requests * 2}).json()["assignments"]

    arms = [reply["arm"] for reply in replies[:90]]
    assert arms[::3] == arms[1::3] == arms[2::3]
    assert set(arms) == {"control", "green"}
    assert (Account.objects.count(), Assignment.objects.count()) == (30, 90)


@pytest.mark.parametrize("company", [None, "", "null", ["a", "b"], "x" * 256])
def test_a_request_without_an_account_is_not_enrolled_and_says_why(company):
    open_test()

    assert answer(ask("ann", company)) == ("control", "no_account", False)
    assert not Assignment.objects.exists()


def test_openfeature_and_the_configuration_know_of_accounts(api):
    green_then_control()
    context = {"targetingKey": "bob", "company": "acme"}

    flag = api.post("/ofrep/v1/evaluate/flags/checkout", {"context": context}).json()
    (spec,) = api.get("/api/v1/config").json()["experiments"]

    assert flag["variant"] == "green"
    assert (spec["randomise_by"], spec["hash_version"]) == ("company", 5)


def test_a_user_of_two_accounts_sees_each_ones_arm_and_counts_under_the_first():
    experiment = green_then_control()

    assert [ask("ann", one, 3).arm for one in ("other", "acme")] == ["control", "green"]
    assert list(Assignment.objects.values_list("account__key", flat=True)) == ["acme"]
    assert list(Conflict.objects.values_list("unit", flat=True)) == ["ann"]
    assert "two accounts" in update(experiment, 24).results.health[0].text


def test_linked_ids_are_one_user():
    green_then_control()
    link("ann", "ann@acme")

    assert answer(ask("ann@acme", "acme", 3)) == ("green", "assigned", True)
    assert Assignment.objects.count() == 1


def test_shares_and_groups_take_or_leave_whole_accounts():
    ExclusionGroup.objects.create(key="billing", name="Billing")
    first = open_test(group="billing", traffic=0.5)
    open_test("other", group="billing")

    entered = [
        {
            tuple(ask(f"{n}{one}", n, key=key).enrolled for key in ("checkout", "other"))
            for one in "ab"
        }
        for n in range(40)
    ]
    assert {len(one) for one in entered} == {1}
    assert set.union(*entered) == {(True, False), (False, True), (False, False)}
    edit_experiment(first.pk, {"traffic": 0}, ACTOR, at(2))
    assert ask("new", entered.index({(True, False)}), 3).enrolled


def test_colleagues_stay_together_through_a_pause_closing_and_a_retirement():
    experiment = green_then_control(testers=[{"unit": "qa", "arm": "control"}])
    assert answer(ask("qa", "acme", 3)) == ("control", "tester", False)
    lifecycle.pause(experiment.pk, ACTOR, at(3))
    assert {answer(ask(one, "acme", 4)) for one in ("ann", "bob")} == {("control", "paused", False)}
    lifecycle.resume(experiment.pk, ACTOR, at(5))
    lifecycle.close_enrolment(experiment.pk, ACTOR, at(6))
    assert answer(ask("bob", "acme", 7)) == ("green", "account_arm", False)
    assert answer(ask("cy", "other", 7)) == ("control", "closed", False)
    with lifecycle.locked(experiment.pk) as locked:
        lifecycle.retire_arm(locked, locked.arms.get(key="green"), "", ACTOR, at(8))
    assert {ask(one, "acme", 9).reason for one in ("ann", "bob")} == {"arm_retired"}
    assert Assignment.objects.count() == 1


def test_an_sdks_exposure_joins_the_account_even_in_an_arm_with_no_weight(api):
    green_then_control()
    common = {"experiment": "checkout", "period": 3, "attributes": {"company": "acme"}}
    exposures = [
        common | {"unit": "bob", "arm": "green"},
        common | {"unit": "cy", "arm": "control"},
        common | {"unit": "di", "arm": "green", "attributes": None},
    ]

    receipt = api.post("/api/v1/exposures", {"exposures": exposures}).json()

    assert (receipt["accepted"], receipt["conflicts"]) == (1, 1)
    assert "randomised by 'company'" in receipt["rejected"][0]["error"]
    assert set(Assignment.objects.values_list("account__key", "arm", "period")) == {("acme", 1, 2)}


def test_erasing_a_user_keeps_the_accounts_arm_unless_it_bears_their_id():
    green_then_control()
    ask("solo", "solo", 3)
    ask("acme", "other", 3)
    ask("bob", "acme", 3)
    for unit in ("ann", "solo", "acme"):
        erase(unit, ACTOR, at(4))

    assert ask("cy", "acme", 5).arm == "green"
    assert set(Account.objects.values_list("key", flat=True)) == {"acme", "other"}


def test_accounts_expire_with_their_users():
    experiment = green_then_control()
    lifecycle.ship(experiment.pk, "green", ACTOR, at(3))
    update(experiment, 4)
    Experiment.objects.update(is_followed=False)

    expire(1, at(100))

    assert not Account.objects.exists()


def test_the_look_up_and_the_code_to_copy_name_the_account(manager):
    experiment = green_then_control()
    pages = [
        text_of(manager.get(reverse("admin:unit_lookup"), {"unit": unit}))
        for unit in ("ann", "zed")
    ]

    assert "in the account “acme”" in pages[0]
    assert "Give the attribute “company”" in pages[1]
    assert all('"company": "account-7"' in code for code in snippets(experiment, "", "").values())


@pytest.mark.parametrize(
    ("values", "field"),
    [
        ({"members": ["a", "b"]}, "randomise_by"),
        ({"personalise_by": ["device"]}, "randomise_by"),
        ({"method": "always_on"}, "randomise_by"),
        ({"randomise_by": " company"}, "randomise_by"),
        ({"segment_by": ["company"]}, "segment_by"),
        ({"group": "billing"}, "group"),
    ],
)
def test_what_makes_no_sense_by_account_is_refused_on_its_field(values, field):
    ExclusionGroup.objects.create(key="billing", name="Billing")
    make_draft("by-unit", group="billing")

    with pytest.raises(ValidationError) as refusal:
        make_draft(**{"randomise_by": "company"} | values)

    assert list(refusal.value.message_dict) == [field]


def test_the_attribute_is_fixed_once_started(api):
    open_test()

    response = api.patch("/api/v1/experiments/checkout", {"randomise_by": "team"})

    assert "would change arms" in response.json()["error"]


def test_the_form_sets_the_attribute(manager):
    experiment = make_draft()

    Form(manager, reverse("admin:experiment_edit", args=[experiment.pk])).save(randomise_by="team ")

    assert Experiment.objects.get().randomise_by == "team"
