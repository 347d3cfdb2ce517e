import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from experiments.admin.forms.fields import read_payload, show_payload
from experiments.design import lifecycle
from experiments.design.definitions import describe_experiment
from experiments.models import Activity, ExclusionGroup, Experiment, Metric, Tag
from experiments.stats import METHODS
from tests.admin.people import url
from tests.design.filling import Form
from tests.factories import ACTOR, LAUNCH, make_draft, make_metric, make_running

SHORTEST = {"name": "Green button", "event": "add_to_cart", "baseline": "5"}
UNFINISHED = {"attribute": "a", "operator": "equals", "value": ""}
TARGETING = {
    "match": "any",
    "conditions": [
        {"attribute": "age", "operator": "gte", "value": 18},
        {"conditions": [{"attribute": "city", "operator": "in", "value": ["Paris, TX", 7]}]},
    ],
}


def new(client):
    return Form(client, url("experiments_experiment_add"))


def editing(client, experiment):
    return Form(client, url("experiment_edit", experiment.pk))


def stored(key="checkout"):
    return describe_experiment(Experiment.objects.get(key=key))


def make_awkward(make=make_draft):
    """Values that do not survive being shown as text and read again."""
    make_metric("refund")
    Tag.objects.create(name="a,b")  # 0.1.0 allowed the comma
    return make(
        arms=[
            {"key": " a ", "payload": "42", "share": 1 / 3},
            {"key": "b", "name": "Zoë", "payload": {"text": ["one\ntwo", 1.0]}, "share": 1 / 3},
            {"key": "c", "payload": "", "share": 1 / 3},
        ],
        hypothesis="\n two\nlines ",
        practical_difference=0.07 / 3,
        baseline=0.07,
        traffic=0.07,
        method="ucb",
        parameters={"c": 1 / 3, "floor": None},
        tags=["a,b", "c"],
        targeting=TARGETING,
        guardrails=[{"metric": "refund", "tolerance": 0.007}],
        secondary_metrics=["refund"],
        testers=[{"unit": "z", "arm": " a "}, {"unit": " y", "arm": "b"}],
        ask_first=True,
    )


def test_a_name_an_event_and_a_level_make_a_draft_and_its_metric(manager):
    response = new(manager).save(SHORTEST)

    experiment = Experiment.objects.get()
    assert response.url == url("experiment_launch", experiment.pk)
    assert (experiment.key, experiment.status, experiment.method) == (
        "green-button",
        "draft",
        "earn",
    )
    assert (experiment.baseline, experiment.practical_difference) == (0.05, 0.005)
    assert [arm.key for arm in experiment.arms.all()] == ["control", "variant"]
    assert (experiment.metric.name, experiment.metric.event) == ("Add to cart rate", "add_to_cart")
    assert experiment.owner.username == experiment.activities.get().actor == "pam"


def test_the_same_answers_again_reuse_the_metric_and_take_a_free_key(manager):
    for _ in range(2):
        new(manager).save(SHORTEST, metric="+")

    assert Metric.objects.count() == 1
    assert stored("green-button-2")["name"] == "Green button"


def test_the_form_reaches_every_field_of_the_definition(manager):
    make_metric("revenue", kind="sum")
    make_metric("refund")
    ExclusionGroup.objects.create(key="cart", name="Cart")
    same = {
        **{"key": "k", "name": "N", "hypothesis": "H", "description": "D", "learnings": "L"},
        **{"metric": "revenue", "baseline": 2.5, "daily_units": 900, "method": "fixed"},
        **{"min_days": 3, "max_days": 30, "required_units": 500, "cadence": "hourly"},
        **{"ask_first": True, "group": "cart", "secondary_metrics": ["refund"], "owner": "pam"},
    }
    new(manager).save(
        same
        | {"change": "0.2", "change_unit": "absolute", "fixed.power": "0.9", "earn.floor": "x"}
        | {"alpha": "1", "control_share": "20", "traffic": "0.7", "group_share": "25"}
        | {"segment_by": "country, device,", "tags": "b, a", "members": "AAPL\r\n\r\n MSFT"}
        | {"targeting": json.dumps(TARGETING), "arms": ["arms-1", "arms-x"]}
        | {"arms-1-payload": "Buy now", "arms-x-name": "用户", "arms-x-payload": '{"a": [1]}'}
        | {"arms-x-share": "2", "arms-x-testers": "qa-1\r\nqa-2", "guardrails": ["guardrails-x"]}
        | {"guardrails-x-metric": "refund", "guardrails-x-tolerance": "0.5"}
    )

    assert stored("k") == same | {
        "factors": None,  # in place of arms
        **{"personalise_by": [], "randomise_by": ""},  # not for a pool, and tested on their own
        # The planner asks for these.
        **dict.fromkeys(["spread", "expected_accounts", "largest_account", "likeness"]),
        **{"practical_difference": 0.2, "parameters": {"power": 0.9}, "targeting": TARGETING},
        **{"alpha": 0.01, "control_share": 0.2, "traffic": 0.007, "group_share": 0.25},
        **{"segment_by": ["country", "device"], "tags": ["a", "b"], "members": ["AAPL", "MSFT"]},
        "arms": [
            {"key": "variant", "name": "Variant", "payload": "Buy now", "share": 1},
            {"key": "arm", "name": "用户", "payload": {"a": [1]}, "share": 2},
        ],
        "testers": [{"unit": "qa-1", "arm": "arm"}, {"unit": "qa-2", "arm": "arm"}],
        "guardrails": [{"metric": "refund", "tolerance": 0.005}],
    }


def test_every_method_can_be_chosen_with_its_own_parameters(manager):
    form = new(manager)
    for name, method in METHODS.items():
        wanted = {key: parameter.minimum for key, parameter in method.parameters.items()}
        typed = {f"{name}.{key}": value for key, value in wanted.items()}
        assert typed.keys() <= form.values.keys()
        form.save(SHORTEST | typed, key=name, method=name)
        assert (stored(name)["method"], stored(name)["parameters"]) == (name, wanted)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"baseline": ""}, "Give today's level"),
        ({"baseline": "140"}, "between 0 and 100%"),
        ({"change": "nan"}, "Enter a number"),
        ({"event": ""}, "Name the event"),
        ({"max_days": "3"}, "must be at least the least number of days"),
        ({"key": "two words"}, "Use only the letters a to z"),
        ({"arms": ["arms-0"]}, "Give 2 to 100 arms"),
        ({"arms-0-key": "a", "arms-1-key": "a"}, "“a” is listed twice"),
        ({"arms-1-share": "0.01"}, "would ignore these shares"),
        ({"required_units": "500"}, "would ignore a sample size"),
        ({"method": "fixed", "min_days": "14"}, "would ignore this minimum"),
        ({"arms-1-name": ""}, "Name this arm"),
        ({"arms-1-payload": "{'a': 1}"}, "looks like JSON with a mistake"),
        ({"hypothesis": "a\0b"}, "Null characters"),
        (
            {"targeting": json.dumps({"conditions": [UNFINISHED]})},
            "Give the condition on a a value",
        ),
    ],
)
def test_a_mistake_is_named_and_nothing_typed_is_lost_or_saved(manager, mistake, message):
    again = new(manager).refused(SHORTEST | {"description": "Long notes"} | mistake)

    assert message in again.text
    assert again.values["description"] == ["Long notes"]
    assert not Experiment.objects.exists()
    assert not Metric.objects.exists()


def test_a_refused_share_is_shown_whatever_the_method(manager):
    hidden = 'data-when="method=fixed"'
    form = new(manager)
    again = form.refused(SHORTEST | {"arms-1-share": "0.01"})
    assert again.response.text.count(hidden) == form.response.text.count(hidden) - 1


@pytest.mark.parametrize("make", [make_draft, make_running])
def test_saving_an_untouched_form_changes_nothing(manager, make):
    experiment = make_awkward(make)
    before = stored()

    editing(manager, experiment).save()

    assert stored() == before
    assert not Activity.objects.filter(actor="pam").exists()


def test_a_duplicate_has_the_whole_definition_and_leaves_the_original(manager):
    original = make_awkward(make_running)
    before = stored()

    Form(manager, url("experiment_duplicate", original.pk)).save()

    renamed = {"key": "checkout-copy", "name": "Checkout (copy)", "owner": "pam"}
    assert stored("checkout-copy") == before | renamed
    assert stored() == before


def test_two_editors_of_different_fields_both_keep_their_changes(manager, administrator):
    experiment = make_awkward()
    first, second = editing(manager, experiment), editing(administrator, experiment)

    first.save({"hypothesis": "Mine", "arms-1-name": "Green"})
    second.save(traffic="50")

    now = stored()
    assert (now["hypothesis"], now["arms"][1]["name"], now["traffic"]) == ("Mine", "Green", 0.5)


def test_a_clash_shows_both_versions_and_a_second_save_replaces_only_that_field(manager):
    experiment = make_draft()
    first, second = editing(manager, experiment), editing(manager, experiment)
    first.save(hypothesis="First words", name="Renamed")

    again = second.refused(hypothesis="Second words")

    assert "Their hypothesis:First words" in again.text
    assert stored()["hypothesis"] == "First words"
    again.save()
    assert (stored()["hypothesis"], stored()["name"]) == ("Second words", "Renamed")


def test_two_people_adding_arms_to_a_running_test_both_get_theirs(manager):
    experiment = make_running()
    first, second = editing(manager, experiment), editing(manager, experiment)
    rows = {"arms": ["arms-0", "arms-1", "arms-x"]}
    first.save(rows | {"arms-x-name": "Blue"})

    second.refused(rows | {"arms-x-name": "Red"}).save()

    assert [arm["key"] for arm in stored()["arms"]] == ["control", "green", "blue", "red"]


def test_a_running_test_shows_why_fields_are_fixed_and_why_an_edit_is_refused(manager):
    form = editing(manager, make_running())

    assert not form.values.keys() & {"metric", "method", "change", "arms-1-payload"}
    assert "Picking the metric after seeing data" in form.text
    assert "The last day can only move later" in form.refused(max_days="30").text


def test_an_edit_begun_on_a_draft_is_refused_if_the_test_started_meanwhile(manager):
    experiment = make_draft()
    form = editing(manager, experiment)
    lifecycle.start(experiment.pk, ACTOR, LAUNCH)

    assert "would void the verdict" in form.refused(method="prove").text


def test_a_concluded_test_still_takes_what_was_learned(manager):
    experiment = make_awkward(make_running)
    lifecycle.roll_back(experiment.pk, ACTOR, LAUNCH)
    before = stored()

    editing(manager, experiment).save(learnings="Colour is no matter")

    assert stored() == before | {"learnings": "Colour is no matter"}


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.text(st.sampled_from('a1 \r\n"{[é')),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("k"), inner),
        max_leaves=5,
    )
)
@example("null")
@example("NaN")
@example("[New] Buy now")
def test_any_payload_reads_back_as_it_was_shown(payload):
    read = read_payload(show_payload(payload))

    assert (read, type(read)) == (payload, type(payload))
