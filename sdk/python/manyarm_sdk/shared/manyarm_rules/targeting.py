"""Conditions on a unit's attributes, compiled once into a function.

A missing or null attribute meets no condition but `is_not_set`. A list meets a condition when any
item does, and a negative one when no item is excluded. Text is compared exactly, case included.
"""

import operator
from collections.abc import Callable, Mapping
from typing import Any

from .values import as_number, as_sent, as_text, as_version

MAX_DEPTH = 8
MAX_CONDITIONS = 200

OPERATORS = {
    "equals": "is",
    "not_equals": "is not",
    "in": "is one of",
    "not_in": "is none of",
    "prefix": "starts with",
    "gt": "is greater than",
    "gte": "is at least",
    "lt": "is less than",
    "lte": "is at most",
    "version_equals": "is the version",
    "version_gt": "is a version after",
    "version_gte": "is a version from",
    "version_lt": "is a version before",
    "version_lte": "is a version up to",
    "is_set": "has any value",
    "is_not_set": "has no value",
}

_ORDERS = {
    "equals": operator.eq,
    "gt": operator.gt,
    "gte": operator.ge,
    "lt": operator.lt,
    "lte": operator.le,
}
_LISTS = (list, tuple)

Matcher = Callable[[Mapping[str, Any]], bool]
Test = Callable[[Any], bool]


def check_targeting(targeting: object) -> None:
    """Raise ValueError, naming the fault, unless this is valid targeting or none at all."""
    if targeting is not None and targeting != {}:
        compile_targeting(targeting)


def compile_targeting(targeting: object, depth: int = 1) -> Matcher:
    """A test of attributes. Targeting with no conditions admits everyone."""
    if not isinstance(targeting, Mapping) or not isinstance(targeting.get("conditions"), _LISTS):
        raise ValueError('Targeting must be an object with a list of "conditions".')
    if unknown := sorted(targeting.keys() - {"match", "conditions"}):
        raise ValueError(f'Targeting takes "match" and "conditions", not {unknown[0]!r}.')
    match = targeting.get("match", "all")
    if match not in ("all", "any"):
        raise ValueError(f'Targeting must match "all" or "any", not {match!r}.')
    if depth > MAX_DEPTH:
        raise ValueError(f"Targeting may be nested at most {MAX_DEPTH} deep.")
    if len(targeting["conditions"]) > MAX_CONDITIONS:
        raise ValueError(f"Targeting may list at most {MAX_CONDITIONS} conditions.")
    parts = [
        compile_targeting(part, depth + 1)
        if isinstance(part, Mapping) and "conditions" in part
        else _condition(part)
        for part in targeting["conditions"]
    ]
    if len(parts) == 1:
        return parts[0]
    decisive = match == "any" and bool(parts)

    def matches(attributes: Mapping[str, Any]) -> bool:
        for part in parts:
            if part(attributes) is decisive:
                return decisive
        return not decisive

    return matches


def _condition(condition: object) -> Matcher:
    if not isinstance(condition, Mapping):
        raise ValueError('A condition must be an object with "attribute", "operator" and "value".')
    attribute, name = condition.get("attribute"), condition.get("operator")
    if not isinstance(attribute, str) or not attribute:
        raise ValueError("A condition needs the name of an attribute.")
    if not isinstance(name, str) or name not in OPERATORS:
        raise ValueError(f"Unknown operator {name!r}: use one of {', '.join(OPERATORS)}.")
    if name in ("is_set", "is_not_set"):
        return lambda attributes: (
            (as_sent(attributes.get(attribute)) is None) is (name == "is_not_set")
        )
    negative = name.startswith("not_")
    try:
        test = _test(name.removeprefix("not_"), condition.get("value"))
    except ValueError as error:
        raise ValueError(f'"{attribute} {OPERATORS[name]}" needs {error}.') from None

    def matches(attributes: Mapping[str, Any]) -> bool:
        found = attributes.get(attribute)
        if type(found) is str or type(found) is int:
            return test(found) != negative
        if isinstance(found, _LISTS):
            return any(map(test, map(as_sent, found))) != negative
        found = as_sent(found)
        return found is not None and test(found) != negative

    return matches


def _test(name: str, value: Any) -> Test:
    if name == "equals":
        return _one_of([value])
    if name == "in":
        if not isinstance(value, _LISTS) or not value:
            raise ValueError("a list of at least one value")
        return _one_of(list(value))
    if name == "prefix":
        prefix = as_text(value)
        if not prefix:
            raise ValueError("some text")
        return lambda found: (as_text(found) or "").startswith(prefix)
    if name.startswith("version_"):
        return _ordered(name.removeprefix("version_"), as_version, value, "a version like 2.10.1")
    return _ordered(name, as_number, value, "a number")


def _ordered(order: str, read: Callable[[Any], Any], value: Any, wanted: str) -> Test:
    bound, holds = read(value), _ORDERS[order]
    if bound is None:
        raise ValueError(f"{wanted}, not {value!r}")
    return lambda found: (given := read(found)) is not None and holds(given, bound)


def _one_of(values: list[Any]) -> Test:
    """Forms give text and programs give numbers, so "42" is 42; but "007" is not the text "7"."""
    if any(as_text(value) is None and as_number(value) is None for value in values):
        raise ValueError("text, a number, true or false")
    texts = {as_text(value) for value in values} - {None}
    numbers = {as_number(value) for value in values} - {None}
    literals = {as_number(value) for value in values if not isinstance(value, str)} - {None}

    def test(found: Any) -> bool:
        if isinstance(found, str):
            return found in texts or (bool(literals) and as_number(found) in literals)
        return as_text(found) in texts or as_number(found) in numbers

    return test
