"""A metric's filters as SQL over an observation `o`, with the answers of `manyarm_rules`.

No stored value may raise an error, since it would fail every later update.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from django.db import connection

from manyarm_rules.conditions import Wanted
from manyarm_rules.values import as_number

from .dialects import COMPARISONS, Parameters, sqlite_path
from .postgresql_filters import postgresql_condition

# SQLite's reading of a decimal may be off in its last digits.
CLOSE = 1e-9


def filter_conditions(filters: Sequence[Mapping[str, Any]], parameters: Parameters) -> list[str]:
    """Each is true for an observation that passes, and false or NULL for any other."""
    return [_part(part, parameters) for part in filters]


def _part(part: Mapping[str, Any], parameters: Parameters) -> str:
    if "conditions" in part:
        joint = " OR " if part.get("match") == "any" else " AND "
        return f"({joint.join(filter_conditions(part['conditions'], parameters))})"
    if connection.vendor == "postgresql":
        return postgresql_condition(part, parameters)
    return _sqlite_condition(part, parameters)


def _sqlite_condition(condition: Mapping[str, Any], parameters: Parameters) -> str:
    """Python decides, but for the commonest cases, which SQLite settles faster by itself."""
    name, operator, value = condition["attribute"], condition["operator"], condition.get("value")
    own_value = "o.value" if name == "value" else "NULL"
    ask = f"manyarm_meets({parameters.add(json.dumps(condition))}, {{}}, {own_value})"
    path, start = sqlite_path(name), sqlite_path(name.partition(".")[0])
    if not path or not start:
        return ask.format("o.properties")
    path, start = parameters.add(path), parameters.add(start)
    ask = ask.format(f"json_extract(o.properties, {path}, {start})")
    kind, found = f"json_type(o.properties, {path})", f"json_extract(o.properties, {path})"

    if operator in COMPARISONS:
        bound = float(as_number(value) or 0)
        margin = CLOSE * max(abs(bound), 1)
        near = f"BETWEEN {parameters.add(bound - margin)} AND {parameters.add(bound + margin)}"
        holds = f"{COMPARISONS[operator]} {parameters.add(bound)}"
        own = f"WHEN {found} IS NULL THEN o.value {holds}" if name == "value" else ""
        return f"""CASE {own}
            WHEN {kind} IN ('integer', 'real') AND abs({found} + 0.0) < 1e300 AND {found} NOT {near}
            THEN {found} {holds} ELSE {ask} END"""
    if operator.removeprefix("not_") in ("equals", "in"):
        wanted = Wanted.of(value if isinstance(value, list) else [value])
        if not wanted.literals:
            among = "NOT IN" if operator.startswith("not_") else "IN"
            texts = ", ".join(map(parameters.add, sorted(wanted.texts)))
            return f"CASE {kind} WHEN 'text' THEN {found} {among} ({texts}) ELSE {ask} END"
    return ask
