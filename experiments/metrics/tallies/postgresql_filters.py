"""One condition in PostgreSQL's SQL. It mirrors `manyarm_rules.conditions` and its `values`.

`found` and `item` are SQL for jsonb values. Patterns spell out [0-9], since \\d and \\s take in
other scripts' digits and spaces, which no cast accepts.
"""

import json
import sys
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from manyarm_rules.conditions import Wanted
from manyarm_rules.values import NUMBER, VERSION, as_number, as_text, as_version

from .dialects import COMPARISONS, Parameters

# Short text like this always casts. Bounding its length in the pattern would double the cost.
PLAIN_NUMBER, SHORT = "^-?[0-9]+([.][0-9]+)?$", 40
RANGES = {
    "gt": "({bound},{largest}]",
    "gte": "[{bound},{largest}]",
    "lt": "[-{largest},{bound})",
    "lte": "[-{largest},{bound}]",
}


def postgresql_condition(condition: Mapping[str, Any], parameters: Parameters) -> str:
    name, operator = condition["attribute"], condition["operator"]
    value: Any = condition.get("value")
    found = _found(name, parameters)
    is_set = f"COALESCE(jsonb_typeof({found}), 'null') <> 'null'"
    if operator in ("is_set", "is_not_set"):
        return is_set if operator == "is_set" else f"NOT {is_set}"
    if operator.startswith("not_"):
        positive = {**condition, "operator": operator.removeprefix("not_")}
        return f"({postgresql_condition(positive, parameters)}) IS NOT TRUE AND {is_set}"

    test = partial(_test, operator, value, parameters)
    if operator in ("equals", "in"):
        wanted = Wanted.of(value if operator == "in" else [value])
        if not wanted.literals and _are_exact(wanted.numbers):
            items: list[Any] = [*wanted.texts, *wanted.numbers]
            items += [word == "true" for word in wanted.texts & {"true", "false"}]
            spelt = parameters.add(sorted(map(json.dumps, items)))
            return f"{found} @> ANY({spelt}::jsonb[])"  # true of an item, or a list that has it
    return f"""CASE jsonb_typeof({found}) {_cases(test(found))}
        WHEN 'array' THEN EXISTS (
            SELECT FROM jsonb_array_elements({found}) item
            WHERE CASE jsonb_typeof(item) {_cases(test("item"))} END
        ) END"""


def postgresql_number(item: str, parameters: Parameters) -> str:
    """The double that `as_number` reads the item as, or NULL."""
    spelt = _spelt_number(f"({item} ->> 0)", parameters)
    by_type = {"number": _plain_number(item, spelt), "string": spelt}
    return f"CASE jsonb_typeof({item}) {_cases(by_type)} END"


def _plain_number(item: str, spelt: str) -> str:
    # Only a whole number of over 300 digits is too large to be a double.
    return f"CASE WHEN abs({item}::numeric) < 1e300 THEN {item}::float8 ELSE {spelt} END"


def _are_exact(bounds: Iterable[float]) -> bool:
    """Whether stored numbers compare with these as decimals, which is faster, as doubles would."""
    return all(abs(bound) < 2**53 for bound in bounds)


def _cases(tests: dict[str, str]) -> str:
    return " ".join(f"WHEN '{kind}' THEN {sql}" for kind, sql in tests.items())


def _double(number: float | None, parameters: Parameters) -> str:
    return f"{parameters.add(repr(number))}::float8"


def _found(name: str, parameters: Parameters) -> str:
    literal = f"(o.properties -> {parameters.add(name)})"
    if name == "value":
        return f"COALESCE(NULLIF({literal}, 'null'), to_jsonb(o.value))"
    if "." not in name:
        return literal
    path = "$." + ".".join(json.dumps(step, ensure_ascii=False) for step in name.split("."))
    is_set = parameters.add(f'{path}.type() ? (@ != "null")')
    items = parameters.add(f"{path}[*]")
    return f"""COALESCE(NULLIF({literal}, 'null'), CASE WHEN o.properties @? {is_set}::jsonpath
        THEN jsonb_path_query_array(o.properties, {items}::jsonpath) END)"""


def _test(operator: str, value: Any, parameters: Parameters, item: str) -> dict[str, str]:
    """Whether the item passes, for each of the JSON types that can."""
    text = f"({item} ->> 0)"  # A scalar is read as a list of itself.
    spelt = _spelt_number(text, parameters)
    number = _plain_number(item, spelt)
    digits = f"""CASE WHEN abs({item}::numeric) < {2**53}
        AND {item}::numeric = trunc({item}::numeric) THEN {item}::bigint::text END"""
    double = partial(_double, parameters=parameters)

    if operator in ("equals", "in"):
        wanted = Wanted.of(value if operator == "in" else [value])
        is_text = _among(text, map(parameters.add, sorted(wanted.texts)))
        is_number = _among(number, map(double, sorted(wanted.numbers)))
        if _are_exact(wanted.numbers):
            decimals = (f"{parameters.add(repr(n))}::numeric" for n in sorted(wanted.numbers))
            is_number = _among(f"{item}::numeric", decimals)
        return {
            "string": f"{is_text} OR {_among(spelt, map(double, sorted(wanted.literals)))}",
            "number": is_number,
            "boolean": is_text,
        }
    if operator in COMPARISONS:
        bound = as_number(value) or 0
        holds = f"{COMPARISONS[operator]} {double(bound)}"
        is_number = f"{number} {holds}"
        if _are_exact([bound]):
            span = RANGES[operator].format(bound=bound, largest=sys.float_info.max)
            is_number = f"{item}::numeric <@ {parameters.add(span)}::numrange"
        return {"number": is_number, "string": f"{spelt} {holds}"}
    texts = {"string": text, "number": digits, "boolean": text}
    if operator == "prefix":
        prefix = parameters.add(as_text(value))
        return {kind: f"starts_with({sql}, {prefix})" for kind, sql in texts.items()}
    order = COMPARISONS.get(operator.removeprefix("version_"), "=")
    holds = f'COLLATE "C" {order} {parameters.add(as_version(value))}'
    return {kind: f"{_version(sql, parameters)} {holds}" for kind, sql in texts.items()}


def _among(found: str, values: Iterable[str]) -> str:
    listed = ", ".join(values)
    return f"{found} IN ({listed})" if listed else "false"


def _spelt_number(text: str, parameters: Parameters) -> str:
    """The double that the text spells, or NULL.

    A cast fails on what is too large or too small. A silent jsonpath finds that out without
    failing, and the place of the first digit then tells which it is.
    """
    magnitude = f"""length(substring({text} FROM '^[^.eE]*'))
        - length(substring({text} FROM '^[^1-9]*'))
        + COALESCE(substring({text} FROM '[eE](.*)')::numeric, 0)"""
    return f"""CASE WHEN octet_length({text}) < {SHORT} AND {text} ~ {parameters.add(PLAIN_NUMBER)}
            THEN {text}::float8
        WHEN {text} !~ {parameters.add(f"^{NUMBER.pattern}$")} THEN NULL
        WHEN to_jsonb({text}) @? '$.double()' THEN {text}::float8
        WHEN {magnitude} < 0 THEN 0 END"""


def _version(text: str, parameters: Parameters) -> str:
    """The same sortable text as `as_version` makes, or NULL."""
    core = f"split_part(ltrim({text}, 'vV'), '+', 1)"
    release = " || ".join(
        f"lpad(split_part(split_part({core}, '-', 1), '.', {place}), 15, '0')"
        for place in range(1, 5)
    )
    prerelease = f"""
        SELECT string_agg(CASE WHEN part ~ '^[0-9]+$'
            THEN '0' || lpad(part, greatest(length(part), 15), '0')
            ELSE '1' || part END, ' ' ORDER BY place)
        FROM unnest(string_to_array(substr({core}, strpos({core}, '-') + 1), '.'))
            WITH ORDINALITY parts (part, place)"""
    return f"""(CASE WHEN {text} ~ {parameters.add(f"^{VERSION.pattern}$")} THEN {release}
        || CASE WHEN strpos({core}, '-') > 0 THEN ({prerelease}) ELSE '~' END END)"""
