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
from experiments.wording import in_words, printable, quoted
from manyarm_rules.conditions import OPERATORS
from manyarm_rules.spec import RuleLine

from .definitions import InvalidItem

MOST_VALUES_NAMED = 6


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


def describe_rule(rule: Sequence[RuleLine], otherwise: str, names: Mapping[str, str]) -> str:
    """Such as: where device is “phone”, Compact; for everyone else, Classic."""
    lines = [f"where {describe_conditions(one['when'])}, {names[one['arm']]}" for one in rule]
    return "; ".join([*lines, f"for everyone else, {names[otherwise]}"])


def describe_conditions(group: Mapping[str, Any]) -> str:
    parts, previous = [], None
    for part in group["conditions"]:
        attribute = part.get("attribute")
        if attribute is None:
            text = describe_conditions(part)
            parts.append(f"({text})" if len(part["conditions"]) > 1 else text)
        elif attribute == previous:
            parts.append(_describe_test(part))
        else:
            parts.append(f"{printable(attribute)} {_describe_test(part)}")
        previous = attribute
    return (" or " if group.get("match") == "any" else " and ").join(parts)


def _describe_test(condition: Mapping[str, Any]) -> str:
    operator, value = condition["operator"], condition.get("value")
    if operator in ("is_set", "is_not_set"):
        return OPERATORS[operator]
    if not isinstance(value, list):
        return f"{OPERATORS[operator]} {_describe_value(value)}"
    values = list(map(_describe_value, value))
    if len(values) > MOST_VALUES_NAMED:
        values[MOST_VALUES_NAMED - 1 :] = [f"{len(values) - MOST_VALUES_NAMED + 1} others"]
    return f"{'is' if operator == 'in' else 'is not'} {in_words(values, 'or')}"


def _describe_value(value: object) -> str:
    return quoted(value) if isinstance(value, str) else json.dumps(value)
