"""Reading a member of a JSON object, with the same answers on both databases."""

import json
import re
from collections.abc import Mapping
from typing import Any

from django.db import connection

from manyarm_rules.values import as_number, as_text

PLAIN_NAME = re.compile(r"[\w $.-]+", re.ASCII)
COMPARISONS = {"gt": ">", "gte": ">=", "lt": "<", "lte": "<="}


class Parameters(dict[str, Any]):
    """A query's parameters. Users' text reaches the database only through `add`."""

    def add(self, value: Any) -> str:
        name = f"p{len(self)}"
        self[name] = value
        return f"%({name})s"


def sqlite_path(name: str) -> str | None:
    """None if no path will do: one cannot spell quotes, nor match a name stored with escapes."""
    return f'$."{name}"' if PLAIN_NAME.fullmatch(name) else None


def segment_label(value: object) -> str | None:
    """What a value's segment is called: 2, 2.0 and "2" share one. Lists and objects have none."""
    text = as_text(value)
    return repr(value) if text is None and isinstance(value, int | float) else text


def code_of_label(
    column: str, name: str, codes: Mapping[str, int], other: int, parameters: Parameters
) -> str:
    """SQL for the code of the member's `segment_label`, or else for `other`."""
    # Each label is text, and may also be the JSON of a boolean or of a number.
    spellings = [(json.dumps(label), code) for label, code in codes.items()]
    spellings += [(label, code) for label, code in codes.items() if _is_also_json(label)]
    if connection.vendor == "postgresql":
        cases = " ".join(f"WHEN {parameters.add(t)}::jsonb THEN {code}" for t, code in spellings)
        return f"CASE {column} -> {parameters.add(name)} {cases} ELSE {other} END"

    kind, member = "j.type", "j.value"
    if path := sqlite_path(name):
        arguments = f"({column}, {parameters.add(path)})"
        kind, member = f"json_type{arguments}", f"json_extract{arguments}"
    # SQLite gives booleans as 1 and 0. Telling them apart is slower, and seldom needed.
    if not {"true", "false", "1", "0"}.isdisjoint(codes):
        member = f"CASE {kind} WHEN 'true' THEN 'true' WHEN 'false' THEN 'false' ELSE {member} END"
    if not path:
        member = (
            f"(SELECT {member} FROM json_each({column}) j WHERE j.key = {parameters.add(name)})"
        )
    cases = " ".join(
        f"WHEN json_extract({parameters.add(text)}, '$') THEN {code}"
        for text, code in spellings
        if text not in ("true", "false")
    )
    return f"CASE {member} {cases} ELSE {other} END"


def _is_also_json(label: str) -> bool:
    if as_number(label) is None:
        return label in ("true", "false")
    try:
        return segment_label(json.loads(label)) == label
    except ValueError:  # such as "007"
        return False


def listing(expression: str) -> str:
    """An aggregate that gives its values as text, with commas between them."""
    if connection.vendor == "postgresql":
        return f"string_agg(({expression})::text, ',')"
    return f"group_concat({expression})"


def hashed(select: str) -> str:
    """For NOT IN. PostgreSQL hashes only a list that it takes to be short, as it does an array."""
    return f"SELECT unnest(ARRAY({select}))" if connection.vendor == "postgresql" else select
