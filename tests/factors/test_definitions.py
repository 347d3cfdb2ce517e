import math

import pytest
from django.core.exceptions import ValidationError
from hypothesis import given
from hypothesis import strategies as st

from experiments.design import editing, lifecycle
from experiments.design.definitions import describe_experiment
from experiments.design.factors import combine
from experiments.errors import Refused
from experiments.models import Arm, Assignment, Experiment
from experiments.serving.assignments import AssignRequest, assign
from experiments.stats.aggregates.parts import identity
from tests.factories import ACTOR, LAUNCH, make_metric
from tests.metrics.rows import us

from .offers import DEFINITION, FACTORS, keys, make_offer

ROUTE = "/api/v1/experiments"
OPTIONS = st.text(max_size=90) | st.booleans() | st.integers(-99, 99) | st.floats(-1e15, 1e15)


@given(
    st.dictionaries(
        st.text("abcdef ", min_size=1, max_size=50),
        st.lists(OPTIONS, min_size=2, max_size=3, unique_by=identity),
        min_size=1,
        max_size=4,
    )
)
def test_any_options_give_distinct_keys_and_names_that_fit(factors):
    arms = combine(factors)

    assert len(arms) == math.prod(map(len, factors.values()))
    assert arms[0]["payload"] == {name: options[0] for name, options in factors.items()}
    for field in ("key", "name"):
        texts = {arm[field].casefold() for arm in arms}
        assert len(texts) == len(arms)
        assert all(0 < len(arm[field]) <= Arm._meta.get_field(field).max_length for arm in arms)


def test_a_line_break_shows_in_a_combinations_name():
    arms = combine({"headline": ["Buy now", "Buy\nnow"]})
    assert [arm["name"] for arm in arms] == ["Buy now", "Buy ↵ now"]


def test_the_api_makes_an_arm_for_each_combination_and_keeps_the_factors_order(api):
    make_metric()

    made = api.post(ROUTE, DEFINITION | {"factors": FACTORS | {"a": [False, True]}}).json()

    assert list(api.get(f"{ROUTE}/offer").json()["factors"]) == ["headline", "discount", "a"]
    assert len(made["arms"]) == 12
    assert made["arms"][3] == {
        "key": "buy-now_10_on",
        "name": "Buy now · discount 10 · a on",
        "payload": {"headline": "Buy now", "discount": 10, "a": True},
        "share": 1,
    }


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({}, "give factors in its place"),
        ({"factors": {}}, "give factors in its place"),
        ({"factors": {"size": ["S"]}}, "“size”: Give 2 to 200 options"),
        ({"factors": {"size": [1, 1.0]}}, "“1” is listed twice"),
        ({"factors": {"size": [10, "10"]}}, "“10” is listed twice"),
        ({"factors": {"size": ["S", "S "]}}, "“S” is listed twice"),
        ({"factors": {" ": [1, 2]}}, "Name a factor"),
        ({"factors": {"size": [1, 10**16]}}, "a number within"),
        ({"factors": {"size": ["a\0", "b"]}}, "NUL"),
        ({"factors": {"size": [[1], [2]]}}, "factors"),
        ({"factors": {name: [1, 2, 3] for name in "abcde"}}, "3 × 3 × 3 × 3 × 3 options make"),
        ({"factors": FACTORS, "arms": [{"key": "a"}, {"key": "b"}]}, "in place of arms"),
        ({"arms": [{"key": str(number)} for number in range(101)]}, "2 to 100 arms"),
    ],
)
def test_what_makes_no_sense_is_refused_with_its_cause(api, values, complaint):
    make_metric()

    reply = api.post(ROUTE, DEFINITION | values)

    assert reply.status_code == 400
    assert complaint in str(reply.json())
    assert not Experiment.objects.exists()


def test_all_of_200_arms_are_served_and_remembered(db):
    experiment = make_offer({"size": list(range(100)), "bold": [False, True]})
    requests = [AssignRequest("offer", f"u{number}") for number in range(300)]

    first, again = (assign(requests, us(hours)) for hours in (1, 2))

    arms = dict(experiment.arms.values_list("index", "key"))
    stored = dict(Assignment.objects.values_list("unit", "arm"))
    assert max(stored.values()) > 150
    assert [arms[stored[one.unit]] for one in requests] == [one.arm for one in again]
    assert [one.arm for one in first] == [one.arm for one in again]


@pytest.mark.django_db(transaction=True)
def test_openfeature_gets_the_options_as_an_object(api_as):
    make_offer()

    body = {"context": {"targetingKey": "ann"}}
    flag = api_as("client").post("/ofrep/v1/evaluate/flags/offer", body).json()

    assert flag["value"] == Arm.objects.get(key=flag["variant"]).payload
    assert flag["value"].keys() == FACTORS.keys()


def test_a_drafts_arms_follow_its_factors_and_keep_their_testers(api):
    draft = make_offer(start=False, testers=[{"unit": "qa", "arm": "try-it_10"}])

    changed = api.patch(f"{ROUTE}/offer", {"factors": FACTORS | {"discount": [10, 5]}}).json()

    assert keys(draft) == ["buy-now_10", "buy-now_5", "try-it_10", "try-it_5"]
    assert changed["testers"] == [{"unit": "qa", "arm": "try-it_10"}]
    assert len(api.patch(f"{ROUTE}/offer", {"factors": None}).json()["arms"]) == 4


def test_an_option_added_later_gets_new_arms_at_the_end_and_a_fair_start(api):
    experiment = make_offer()
    before = keys(experiment)

    reply = api.patch(f"{ROUTE}/offer", {"factors": FACTORS | {"discount": [0, 5, 10, 20]}})

    assert keys(experiment) == [*before, "buy-now_5", "try-it_5"]
    assert reply.json()["weights"]["try-it_5"] == pytest.approx(1 / 8)
    assert experiment.activities.filter(text="Added 2 combinations.").exists()


@pytest.mark.parametrize(
    "factors",
    [
        None,
        FACTORS | {"more": [1, 2]},
        *(FACTORS | {"discount": one} for one in ([0, 10], [10, 0, 20])),
    ],
)
def test_a_started_experiment_loses_no_option_and_gains_no_factor(db, factors):
    with pytest.raises(Refused, match="change to the factors"):
        editing.edit_experiment(make_offer().pk, {"factors": factors}, ACTOR, LAUNCH)


def test_an_arm_that_is_no_combination_cannot_be_added(db):
    with pytest.raises(ValidationError, match="add an option"):
        editing.add_arm(make_offer().pk, {"key": "odd"}, ACTOR, LAUNCH)


def test_a_retired_option_stays_out_of_later_combinations_and_of_a_copy(api):
    experiment = make_offer()

    api.post(f"{ROUTE}/offer/retire", {"factor": "discount", "option": 20})
    more = FACTORS | {"headline": ["Buy now", "Try it", "Go on"]}
    now = api.patch(f"{ROUTE}/offer", {"factors": more}).json()

    assert now["retired_arms"] == ["buy-now_20", "try-it_20", "go-on_20"]
    assert [key for key, weight in now["weights"].items() if not weight] == now["retired_arms"]
    lifecycle.retire(experiment.pk, "try-it_10", "", ACTOR, LAUNCH)
    experiment.refresh_from_db()
    copy = editing.create_experiment(editing.copy_of(experiment), ACTOR, LAUNCH)
    assert describe_experiment(copy)["factors"] == more | {"discount": [0, 10]}
    assert len(keys(copy, retired_at=None)) == 6


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ({"factor": "discount", "option": 0}, "The control has discount"),
        ({"factor": "discount", "option": "20"}, "No arm"),
        ({"factor": "colour", "option": "red"}, "no factor"),
        ({"factor": "discount"}, "Give either"),
        ({}, "Give either"),
    ],
)
def test_an_option_that_cannot_be_retired_is_refused(api, body, complaint):
    experiment = make_offer()

    assert complaint in api.post(f"{ROUTE}/offer/retire", body).text
    assert len(keys(experiment, retired_at=None)) == 6
