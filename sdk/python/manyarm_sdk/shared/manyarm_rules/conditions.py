"""The language of targeting and of metrics' filters, compiled once into a function.

A missing or null attribute meets no condition but `is_not_set`. A list meets a condition when any
item does, and a negative one when no item is excluded. Text is compared exactly, case included.
"""

import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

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


class Wanted(NamedTuple):
    """What `equals` and `in` look for.

    Forms give text and programs give numbers, so "42" is 42; but "007" is not the text "7".
    """

    texts: set[str]  # Found text or a boolean is one of these...
    literals: set[float]  # ...or found text spells one of these, which were given as numbers.
    numbers: set[float]  # A found number is one of these.

    @classmethod
    def of(cls, values: list[Any]) -> "Wanted":
        numbers = [(value, n) for value in values if (n := as_number(value)) is not None]
        return cls(
            texts={text for value in values if (text := as_text(value)) is not None},
            literals={number for value, number in numbers if not isinstance(value, str)},
            numbers={number for _, number in numbers},
        )


def conditions_in(group: Mapping[str, Any] | None) -> Iterator[Mapping[str, Any]]:
    """Every single condition of a valid group, at any depth."""
    for part in group["conditions"] if group else ():
        yield from conditions_in(part) if "conditions" in part else [part]


def compile_conditions(group: object, depth: int = 1) -> Matcher:
    """A test of attributes. Raises ValueError, naming the fault, unless the group is valid."""
    if not isinstance(group, Mapping) or not isinstance(group.get("conditions"), _LISTS):
        raise ValueError('A group must be an object with a list of "conditions".')
    if unknown := sorted(group.keys() - {"match", "conditions"}):
        raise ValueError(f'A group takes "match" and "conditions", not {unknown[0]!r}.')
    match = group.get("match", "all")
    if match not in ("all", "any"):
        raise ValueError(f'A group must match "all" or "any", not {match!r}.')
    if depth > MAX_DEPTH:
        raise ValueError(f"Groups may be nested at most {MAX_DEPTH} deep.")
    if len(group["conditions"]) > MAX_CONDITIONS:
        raise ValueError(f"A group may list at most {MAX_CONDITIONS} conditions.")
    if not group["conditions"] and (depth > 1 or match == "any"):
        raise ValueError("A group has no conditions. Give it one, or remove it.")
    parts = [
        compile_conditions(part, depth + 1)
        if isinstance(part, Mapping) and "conditions" in part
        else compile_condition(part)
        for part in group["conditions"]
    ]
    if len(parts) == 1:
        return parts[0]
    decisive = match == "any"

    def matches(attributes: Mapping[str, Any]) -> bool:
        for part in parts:
            if part(attributes) is decisive:
                return decisive
        return not decisive

    return matches


def compile_condition(condition: object) -> Matcher:
    if not isinstance(condition, Mapping):
        raise ValueError('A condition must be an object with "attribute", "operator" and "value".')
    attribute, name = condition.get("attribute"), condition.get("operator")
    if not isinstance(attribute, str) or not attribute:
        raise ValueError("A condition needs the name of an attribute.")
    if not isinstance(name, str) or name not in OPERATORS:
        raise ValueError(f"Unknown operator {name!r}: use one of {', '.join(OPERATORS)}.")
    steps = attribute.split(".") if "." in attribute else None

    def read(attributes: Mapping[str, Any]) -> object:
        found = as_sent(attributes.get(attribute))
        return follow(steps, attributes) if found is None and steps else found

    if name in ("is_set", "is_not_set"):
        return lambda attributes: (read(attributes) is None) is (name == "is_not_set")
    negative = name.startswith("not_")
    try:
        test = _test(name.removeprefix("not_"), condition.get("value"))
    except ValueError as error:
        raise ValueError(f'"{attribute} {OPERATORS[name]}" needs {error}.') from None

    def matches(attributes: Mapping[str, Any]) -> bool:
        found = attributes.get(attribute)
        if type(found) is str or type(found) is int:
            return test(found) != negative
        found = read(attributes)
        if isinstance(found, _LISTS):
            return any(map(test, map(as_sent, found))) != negative
        return found is not None and test(found) != negative

    return matches


def follow(steps: list[str], attributes: Mapping[str, Any]) -> list[Any] | None:
    """The values at a path, or None if there are none. At a list, it goes into every item."""
    items: list[Any] = [dict(attributes)]
    for step in steps:
        members = (as_sent(item.get(step)) for item in items if isinstance(item, dict))
        found = [member for member in members if member is not None]
        if not found:
            return None
        items = [item for one in found for item in (one if isinstance(one, _LISTS) else [one])]
    return items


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
    if as_number(value) is None and as_version(value):
        instead = f"version_{name}"
        raise ValueError(f'a number. For {value!r}, use "{OPERATORS[instead]}" ({instead})')
    return _ordered(name, as_number, value, "a number")


def _ordered(order: str, read: Callable[[Any], Any], value: Any, wanted: str) -> Test:
    bound, holds = read(value), _ORDERS[order]
    if bound is None:
        raise ValueError(f"{wanted}, not {value!r}")
    return lambda found: (given := read(found)) is not None and holds(given, bound)


def _one_of(values: list[Any]) -> Test:
    if any(as_text(value) is None and as_number(value) is None for value in values):
        raise ValueError("text, a number, true or false")
    texts, literals, numbers = Wanted.of(values)

    def test(found: Any) -> bool:
        if isinstance(found, str):
            return found in texts or (bool(literals) and as_number(found) in literals)
        return as_text(found) in texts or as_number(found) in numbers

    return test
