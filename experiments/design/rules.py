"""A rule that says who gets which arm: checking one, and putting it into words.

Its lines are tried in order. A unit that meets none gets the arm for everyone else.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from django.core.exceptions import ValidationError

from experiments.edits import check_storable
from experiments.limits import MAX_RULE_LINES
from experiments.models import Experiment
from experiments.models.conditions import check_group, respell_conditions
from experiments.models.fields import validate_payload
from experiments.stats.results import GroupResult
from experiments.wording import in_words, plural, printable, quoted
from manyarm_rules.conditions import OPERATORS
from manyarm_rules.spec import RuleLine

from .definitions import InvalidItem

MOST_VALUES_NAMED = 6
# The comparisons that can single out one person, by an id or an address.
NAMING = ("equals", "not_equals", "in", "not_in", "prefix")


def clean_rule(experiment: Experiment, lines: Sequence[Mapping[str, Any]]) -> list[RuleLine]:
    """The lines as they are stored. Raises ValidationError unless they can be served."""
    check_storable({"rule": lines})
    if not experiment.personalise_by:
        text = "Only a personalised experiment ships a rule. Ship one arm, or set its targeting."
        raise ValidationError({"rule": text})
    if len(lines) > MAX_RULE_LINES:
        raise ValidationError({"rule": f"Give at most {MAX_RULE_LINES} lines."})
    arms = {arm.key: arm for arm in experiment.arms.all()}
    rule = [RuleLine(when=respell_conditions(line["when"]), arm=line["arm"]) for line in lines]
    for index, line in enumerate(rule):
        if complaint := _fault_in_conditions(line["when"]):
            raise InvalidItem("rule", index, "when", complaint)
        if line["arm"] not in arms:
            complaint = f"There is no arm {line['arm']!r}. The arms are {', '.join(arms)}."
            raise InvalidItem("rule", index, "arm", complaint)
        if (arm := arms[line["arm"]]).retired_at:
            raise InvalidItem("rule", index, "arm", f"{arm} was retired, so it cannot be shipped.")
    return rule


def _fault_in_conditions(group: Any) -> str | None:
    if not group or (isinstance(group, dict) and group.get("conditions") == []):
        return "Give this line a condition, or remove it."
    try:
        validate_payload(group)
        check_group(group)
    except ValidationError as error:
        return error.messages[0]
    return None


def rule_of(groups: Sequence[GroupResult]) -> list[RuleLine]:
    """All but the last group, which is everyone else."""
    return [RuleLine(when=group.when, arm=group.arm) for group in groups if group.when]


def describe_rule(
    rule: Sequence[RuleLine],
    otherwise: str,
    names: Mapping[str, str],
    personalise_by: Sequence[str] | None = None,
) -> str:
    """Such as: where device is “phone”, Compact; for everyone else, Classic.

    Give `personalise_by` for a rule that a person may have written. The values of other attributes
    may be ids, and these words reach reports and shared links, so they are only counted.
    """
    lines = [
        f"where {describe_conditions(line['when'], personalise_by)}, {names[line['arm']]}"
        for line in rule
    ]
    return "; ".join([*lines, f"for everyone else, {names[otherwise]}"])


def describe_conditions(group: Mapping[str, Any], named: Sequence[str] | None = None) -> str:
    """With `named`, only those attributes' values are spelled out."""
    parts, previous = [], None
    for part in group["conditions"]:
        attribute = part.get("attribute")
        if attribute is None:
            text = describe_conditions(part, named)
            parts.append(f"({text})" if len(part["conditions"]) > 1 else text)
        else:
            test = _describe_test(part, is_named=named is None or attribute in named)
            parts.append(test if attribute == previous else f"{printable(attribute)} {test}")
        previous = attribute
    return (" or " if group.get("match") == "any" else " and ").join(parts)


def _describe_test(condition: Mapping[str, Any], *, is_named: bool) -> str:
    operator, value = condition["operator"], condition.get("value")
    if operator in ("is_set", "is_not_set"):
        return OPERATORS[operator]
    if operator in NAMING and not (is_named or isinstance(value, bool)):
        if isinstance(value, list):
            return f"{OPERATORS[operator]} the {plural(len(value), 'value')} listed"
        return f"{OPERATORS[operator]} a given value"
    if not isinstance(value, list):
        return f"{OPERATORS[operator]} {_describe_value(value)}"
    values = list(map(_describe_value, value))
    if len(values) > MOST_VALUES_NAMED:
        values[MOST_VALUES_NAMED - 1 :] = [f"{len(values) - MOST_VALUES_NAMED + 1} others"]
    return f"{'is' if operator == 'in' else 'is not'} {in_words(values, 'or')}"


def _describe_value(value: object) -> str:
    return quoted(value) if isinstance(value, str) else json.dumps(value)
