"""One condition in SQLite's SQL. It settles the commonest cases, and asks Python the rest."""

import json
from collections.abc import Mapping
from typing import Any

from manyarm_rules.conditions import Wanted

from .dialects import COMPARISONS, Parameters, sqlite_path

# SQLite's reading of a decimal may be off in its last digits, so Python judges a near miss.
CLOSE = 1e-9


def sqlite_condition(condition: Mapping[str, Any], parameters: Parameters) -> str:
    name, operator, value = condition["attribute"], condition["operator"], condition.get("value")
    own_value = "o.value" if name == "value" else "NULL"
    ask = f"manyarm_meets({parameters.add(json.dumps(condition))}, {{}}, {own_value})"
    path, start = sqlite_path(name), sqlite_path(name.partition(".")[0])
    if not path or not start:
        return ask.format("o.properties")
    path, start = parameters.add(path), parameters.add(start)
    ask = ask.format(f"json_extract(o.properties, {path}, {start})")
    is_negative = operator.startswith("not_")
    if operator.removeprefix("not_") not in ("equals", "in", *COMPARISONS):
        return ask

    kind = f"COALESCE(json_type(o.properties, {path}), 'null')"
    found = f"json_extract(o.properties, {path})"
    wanted = Wanted.of(value if isinstance(value, list) else [value])
    if operator in COMPARISONS or wanted.literals:
        side = _side(_number(kind, found, own_value), wanted.numbers, parameters)
        above = is_negative or operator in ("gt", "gte")
        below = is_negative or operator in ("lt", "lte")
        return f"CASE {side} WHEN 1 THEN {above:d} WHEN -1 THEN {below:d} ELSE {ask} END"

    texts = ", ".join(map(parameters.add, sorted(wanted.texts)))
    answers = {word: f"{(word in wanted.texts) != is_negative:d}" for word in ("true", "false")}
    answers["text"] = f"{found} {'NOT IN' if is_negative else 'IN'} ({texts})"
    if name != "value" and "." not in name:
        answers["null"] = "0"
    cases = " ".join(f"WHEN '{word}' THEN {answer}" for word, answer in answers.items())
    return f"CASE {kind} {cases} ELSE {ask} END"


def _number(kind: str, found: str, own_value: str) -> str:
    """The property as a number, if it plainly is one. SQLite spells infinity 9e999."""
    cast = f"CAST({found} AS NUMERIC)"
    return f"""CASE {kind} WHEN 'real' THEN {found}
        WHEN 'integer' THEN NULLIF(NULLIF({found}, 9e999), -9e999)
        WHEN 'text' THEN CASE WHEN {cast} || '' = {found} THEN {cast} END
        WHEN 'null' THEN {own_value} END"""


def _side(number: str, bounds: set[float], parameters: Parameters) -> str:
    """1 if the number is well above all the bounds, -1 if it is well below, else 0 or NULL."""
    low, high = min(bounds), max(bounds)
    middle = parameters.add(low / 2 + high / 2)
    reach = parameters.add(high / 2 - low / 2 + CLOSE * max(abs(low), abs(high), 1))
    return f"max(-1, min(1, CAST(({number} - {middle}) / {reach} AS INTEGER)))"
