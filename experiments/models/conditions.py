"""Checking targeting and filters, and bringing other spellings into their one language.

Targeting is a group of conditions. A metric's filters are the list of a group that matches "all".
"""

from typing import Any

from django.core.exceptions import ValidationError

from manyarm_rules.conditions import compile_conditions

OTHER_NAMES = {"greater_than": "gt", "at_least": "gte", "less_than": "lt", "at_most": "lte"}


def check_group(group: Any) -> None:
    try:
        compile_conditions(group)
    except ValueError as error:
        raise ValidationError(str(error)) from None


def filters_as_group(filters: list[dict[str, Any]]) -> dict[str, Any]:
    return {"match": "all", "conditions": filters}


def respell_conditions(node: Any) -> Any:
    """Conditions with the same meaning, as they are stored. What is invalid stays invalid.

    A filter that names a `property` is in the format of 0.1.0, whose `not_equals` also passes
    an observation that lacks the property.
    """
    if isinstance(node, list):
        return [respell_conditions(part) for part in node]
    if not isinstance(node, dict):
        return node
    if "conditions" in node:
        return node | {"conditions": respell_conditions(node["conditions"])}
    condition = dict(node)
    if other := OTHER_NAMES.get(str(node.get("operator"))):
        condition["operator"] = other
    if "property" not in node or "attribute" in node:
        return condition
    condition = {"attribute": condition.pop("property"), **condition}
    if condition.get("operator") != "not_equals":
        return condition
    lacks_it = {"attribute": condition["attribute"], "operator": "is_not_set"}
    return {"match": "any", "conditions": [condition, lacks_it]}


def respell_filters(filters: Any) -> Any:
    """They may also be given as one group, as targeting is."""
    if isinstance(filters, dict) and "conditions" in filters:
        is_plain = filters.keys() <= {"match", "conditions"} and filters.get("match") in (
            None,
            "all",
        )
        filters = filters["conditions"] if is_plain else [filters]
    return respell_conditions(filters)


def spell_out_empty_groups(targeting: Any) -> Any:
    """Targeting that 0.1.0 stored, where an empty group admitted everyone. Now it says so."""
    if not targeting or not targeting["conditions"]:
        return None
    always = [{"attribute": "anything", "operator": name} for name in ("is_set", "is_not_set")]
    everyone = {"match": "any", "conditions": always}
    parts = [
        (spell_out_empty_groups(part) or everyone) if "conditions" in part else part
        for part in targeting["conditions"]
    ]
    return targeting | {"conditions": parts}
