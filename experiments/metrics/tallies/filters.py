"""A metric's filters as SQL over an observation `o`, with the answers of `manyarm_rules`.

No stored value may raise an error, since it would fail every later update.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from django.db import connection

from .dialects import Parameters
from .postgresql_filters import postgresql_condition
from .sqlite_filters import sqlite_condition


def filter_conditions(filters: Sequence[Mapping[str, Any]], parameters: Parameters) -> list[str]:
    """Each is true for an observation that passes, and false or NULL for any other."""
    return [_part(part, parameters) for part in filters]


def _part(part: Mapping[str, Any], parameters: Parameters) -> str:
    if "conditions" not in part:
        in_sql = postgresql_condition if connection.vendor == "postgresql" else sqlite_condition
        return f"({in_sql(part, parameters)})"
    if _is_other_or_missing(part):  # One reading of the property does for both.
        excluded = {**part["conditions"][0], "operator": "equals"}
        return f"({_part(excluded, parameters)} IS NOT TRUE)"
    joint = " OR " if part.get("match") == "any" else " AND "
    return f"({joint.join(filter_conditions(part['conditions'], parameters))})"


def _is_other_or_missing(group: Mapping[str, Any]) -> bool:
    parts = group["conditions"]
    return (
        group.get("match") == "any"
        and [part.get("operator") for part in parts] == ["not_equals", "is_not_set"]
        and parts[0].get("attribute") == parts[1].get("attribute")
        and not any("conditions" in part for part in parts)
    )
