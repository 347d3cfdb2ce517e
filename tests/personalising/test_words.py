from itertools import combinations_with_replacement

import pytest

from experiments.metrics.codings import name_codes
from experiments.results.personalising.words import conditions_for, say_what_matters
from experiments.stats.results import AttributeResult
from manyarm_rules.conditions import compile_conditions
from manyarm_rules.contexts import context_finder

AGE = {"name": "age", "values": [], "cuts": [18, 40.5, 65]}
PLAN = {"name": "plan", "values": ["free", "7", "true"], "cuts": []}


def attribute(*names, chance=0.1, matters=False, differs=False):
    found = {"chance": chance, "matters": matters, "differs": differs}
    return AttributeResult(names=names, told_apart=("a", "b"), **found)


@pytest.mark.parametrize(
    ("attributes", "is_final", "text"),
    [
        (
            [attribute("device", matters=True), attribute("country"), attribute("plan")],
            False,
            "Device matters; so far, country and plan do not.",
        ),
        (
            [attribute("device", chance=1, differs=True), attribute("country")],
            False,
            "Device matters so far, but that is not yet shown to last; country does not.",
        ),
        ([attribute("device", chance=0.9)], True, "Device may matter, but that is not shown."),
        ([attribute("a"), attribute("b")], False, "No difference by a or b has been shown so far."),
        (
            [attribute(*names, matters=True) for names in ("a", "b", "ab")],
            True,
            "A and b matter. How a matters depends on b.",
        ),
        (
            [AttributeResult(names=("unsent",), chance=0, matters=False)],
            True,
            "No attribute divides the units yet, so all get the same weights.",
        ),
    ],
)
def test_what_matters_is_said_no_more_surely_than_it_is_known(attributes, is_final, text):
    assert say_what_matters(attributes, is_final=is_final) == text


def test_bands_are_named_by_their_cuts():
    assert name_codes(AGE) == ("under 18", "18 to under 40.5", "40.5 to under 65", "65 or more")


@pytest.mark.parametrize("coding", [AGE, PLAN])
def test_a_shipped_line_is_met_by_just_the_units_that_were_in_its_contexts(coding):
    values = [None, "free", "Free", 7, "7", True, False, -1, 18, "18", 40, 40.5, 65, 1e9, "old"]
    units = [{coding["name"]: value} for value in values]
    code_of = context_finder([coding])
    for first, last in combinations_with_replacement(range(len(name_codes(coding))), 2):
        codes = range(first, last + 1)
        meets = compile_conditions(conditions_for([coding], {0: codes}))
        assert list(map(meets, units)) == [code_of(unit) - 1 in codes for unit in units]
