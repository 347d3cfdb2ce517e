import pytest

from manyarm_rules.evaluator import REASONS, Evaluator
from manyarm_rules.spec import Spec
from tests.sdk.relay import CASES

SERVED = [case | request for case in CASES["serving"] for request in case["requests"]]
ALL_CASES = SERVED + CASES["evaluator"]


@pytest.mark.parametrize("case", ALL_CASES, ids=lambda case: case["name"])
def test_the_evaluator_matches_the_shared_cases(case):
    evaluator = Evaluator(CASES["experiment"] | case["changes"])
    unit, attributes = str(case["unit"]), case.get("attributes")
    if "enrolled_in" in case:
        otherwise = evaluator.returning(evaluator.arms_by_key[case["enrolled_in"]], attributes)
    else:
        otherwise = evaluator.newcomer(unit, attributes, case.get("enrol", True))
    arm, reason = evaluator.regardless(unit, attributes) or otherwise
    assert (arm.key, reason) == (case["arm"], case["reason"])


def test_the_shared_cases_pin_every_reason_that_a_spec_alone_can_give():
    pinned = {case["reason"] for case in ALL_CASES + CASES["accounts"]}
    assert REASONS.keys() ^ pinned == {"not_a_member", "stale_preview", "unknown_experiment"}


def test_the_shared_cases_hold_every_field_of_the_spec():
    assert CASES["experiment"].keys() == Spec.__required_keys__ | {"has_units"}


@pytest.mark.parametrize(
    ("changes", "unit", "expected"),
    [
        ({}, "42", ("green", "assigned")),
        ({}, "outsider", ("control", "not_a_member")),
        ({"traffic": 0}, "42", ("control", "outside_traffic")),
    ],
)
def test_a_picker_stands_in_for_the_weights_and_for_nothing_else(changes, unit, expected):
    evaluator = Evaluator(CASES["experiment"] | changes)
    arm, reason = evaluator.newcomer(unit, None, True, {"42": 1}.get)
    assert (arm.key, reason) == expected


@pytest.mark.parametrize("case", CASES["accounts"], ids=lambda case: case["name"])
def test_accounts_match_the_shared_cases(case):
    evaluator = Evaluator(CASES["experiment"] | {"randomise_by": "company"} | case["changes"])
    attributes = case["attributes"]
    assert evaluator.account_of(attributes) == case["account"]
    if case["account_in"]:
        otherwise = evaluator.colleague(evaluator.arms_by_key[case["account_in"]], attributes, True)
    else:
        otherwise = evaluator.newcomer(case["account"] or "", attributes, True)
    arm, reason = evaluator.regardless("ann", attributes) or otherwise
    assert (arm.key, reason) == (case["arm"], case["reason"])
