"""Reading a member of a JSON object, with the same answers on both databases."""

import re
from typing import Any

from django.db import connection

PLAIN_NAME = re.compile(r"[\w $-]+", re.ASCII)
NUMBER = r"^\s*[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]{1,3})?\s*$"
COMPARISONS = {"greater_than": ">", "at_least": ">=", "less_than": "<", "at_most": "<="}


class Parameters(dict[str, Any]):
    """A query's parameters. Users' text reaches the database only through `add`."""

    def add(self, value: Any) -> str:
        name = f"p{len(self)}"
        self[name] = value
        return f"%({name})s"


def json_text(column: str, name: str, parameters: Parameters, *, booleans: bool = True) -> str:
    """The member as text, or NULL. Without `booleans`, SQLite is faster but spells them 1 and 0."""
    if connection.vendor == "postgresql":
        return f"({column} ->> {parameters.add(name)})"
    text = "CASE {} WHEN 'true' THEN 'true' WHEN 'false' THEN 'false' ELSE CAST({} AS TEXT) END"
    if not booleans:
        text = "CAST({1} AS TEXT)"
    if PLAIN_NAME.fullmatch(name):
        path = parameters.add(f'$."{name}"')
        return text.format(f"json_type({column}, {path})", f"json_extract({column}, {path})")
    # A path cannot spell quotes, nor match a name that was stored with escapes.
    member = f"FROM json_each({column}) j WHERE j.key = {parameters.add(name)}"
    return f"(SELECT {text.format('j.type', 'j.value')} {member})"


def json_number(column: str, name: str, parameters: Parameters) -> str:
    """The member as a number, if it is one or is text that spells one, or NULL."""
    text = json_text(column, name, parameters)
    if connection.vendor == "postgresql":
        is_number = f"{text} ~ {parameters.add(NUMBER)}"
    else:
        is_number = f"CAST({text} AS NUMERIC) = {text}"
    return f"CASE WHEN {is_number} THEN CAST({text} AS NUMERIC) END"


def filter_condition(column: str, item: dict[str, Any], parameters: Parameters) -> str:
    """One of a metric's filters. A missing property passes `not_equals` and nothing else."""
    name, operator, wanted = item["property"], item["operator"], item["value"]

    def number(value: float) -> str:
        return f"CAST({parameters.add(repr(value))} AS NUMERIC)"

    if operator in COMPARISONS:
        return f"{json_number(column, name, parameters)} {COMPARISONS[operator]} {number(wanted)}"
    texts, numbers = [], []
    for value in wanted if operator == "in" else [wanted]:
        if isinstance(value, bool):
            texts.append("'true'" if value else "'false'")
        elif isinstance(value, str):
            texts.append(parameters.add(value))
        else:
            numbers.append(number(value))
    matches = " OR ".join(
        f"{read(column, name, parameters)} IN ({', '.join(values)})"
        for read, values in ((json_text, texts), (json_number, numbers))
        if values
    )
    return f"({matches}) IS NOT TRUE" if operator == "not_equals" else f"({matches})"
