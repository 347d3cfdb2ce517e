from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from manyarm_rules import draw, edges
from manyarm_rules.conditions import compile_conditions
from manyarm_rules.evaluator import Evaluator
from manyarm_rules.hashing import arm_picker
from tests.sdk.relay import CASES

UNITS = [str(number) for number in range(20_000)]


def refusal(unit, **changes):
    _, reason = Evaluator(CASES["experiment"] | changes).newcomer(unit, {}, enrol=True)
    return None if reason == "assigned" else reason


def condition(operator, value):
    return {"conditions": [{"attribute": "a", "operator": operator, "value": value}]}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (("checkout-1", "arm", ""), ("checkout-2", "arm", "")),
        (("checkout", "arm", ""), ("checkout", "traffic", "")),
        (("checkout", "arm", "1"), ("checkout1", "arm", "")),
        (("checkout", "arm", "a"), ("checkout", "arm", "b")),
    ],
)
def test_draws_that_differ_by_one_character_are_uniform_and_independent(first, second):
    def quarter(salt, purpose, prefix, unit):
        return int(4 * draw(salt, purpose, prefix + unit))

    cells = Counter((quarter(*first, unit), quarter(*second, unit)) for unit in UNITS)
    assert len(cells) == 16
    assert stats.chisquare(list(cells.values())).pvalue > 1e-4


def test_experiments_that_divide_a_group_share_no_unit_and_leave_none_out():
    slices = [{"salt": "a", "group": ("group", 0, 0.3)}, {"salt": "b", "group": ("group", 0.3, 1)}]
    refusals = Counter(tuple(refusal(unit, **changes) for changes in slices) for unit in UNITS)
    assert set(refusals) == {(None, "other_experiment"), ("other_experiment", None)}
    assert stats.binomtest(refusals[None, "other_experiment"], len(UNITS), 0.3).pvalue > 1e-4


@settings(derandomize=True, max_examples=50)
@given(st.text(), st.floats(0, 1), st.floats(0, 1))
def test_raising_traffic_turns_no_one_away(unit, one, other):
    low, high = sorted([one, other])
    assert refusal(unit, traffic=low) or not refusal(unit, traffic=high)


@settings(derandomize=True, max_examples=50)
@given(st.text(), st.lists(st.sampled_from([0, 0.1, 1 / 3, 7]), min_size=1).filter(any))
def test_an_arm_without_weight_is_never_chosen(unit, weights):
    assert edges(weights)[-1] == 1
    assert weights[arm_picker("s", weights)(unit)] > 0


@pytest.mark.parametrize(
    ("targeting", "fault"),
    [
        ([], "must be an object"),
        ({"match": "most", "conditions": []}, "not 'most'"),
        ({"mach": "any", "conditions": []}, "not 'mach'"),
        ({"conditions": [3]}, "A condition must be an object"),
        ({"conditions": [{"operator": "equals", "value": 1}]}, "name of an attribute"),
        ({"match": "any", "conditions": []}, "has no conditions"),
        ({"match": "any", "conditions": [condition("gt", 1), {"conditions": []}]}, "no conditions"),
        (condition("gte", "2.10.0"), 'use "is a version from"'),
        (condition("like", "x"), "Unknown operator 'like'"),
        (condition("gt", "ten"), "needs a number, not 'ten'"),
        (condition("gt", 10**400), "needs a number"),
        (condition("in", "US"), "needs a list"),
        (condition("equals", None), "needs text"),
        (condition("prefix", ""), "needs some text"),
        (condition("version_gt", "new"), "needs a version"),
    ],
)
def test_bad_targeting_is_refused_by_name(targeting, fault):
    with pytest.raises(ValueError, match=fault):
        compile_conditions(targeting)


def test_endless_nesting_is_refused():
    targeting = {"conditions": []}
    targeting["conditions"].append(targeting)
    with pytest.raises(ValueError, match="at most 8 deep"):
        compile_conditions(targeting)
