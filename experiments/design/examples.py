"""Values that meet a group of conditions, for code that must work as it is copied."""

from collections.abc import Iterator, Mapping
from itertools import chain, islice, pairwise, product
from typing import Any

from manyarm_rules.conditions import compile_condition
from manyarm_rules.values import as_number, as_text

ANY_TEXT = "example"
MOST_WAYS = 20
Condition = Mapping[str, Any]


def example_meeting(group: Mapping[str, Any] | None) -> dict[str, Any]:
    """By attribute. None is for one that must be left out, or that no value was found for."""
    example: dict[str, Any] = {}
    for conditions in _ways(group) if group else ():
        by_name: dict[str, list[Condition]] = {}
        for condition in conditions:
            by_name.setdefault(condition["attribute"], []).append(condition)
        found = {name: list(islice(_values_meeting(all_), 1)) for name, all_ in by_name.items()}
        example = {name: values[0] if values else None for name, values in found.items()}
        if all(found.values()):
            break
    return example


def _ways(part: Mapping[str, Any]) -> list[list[Condition]]:
    """The first few sets of conditions of which any one set is enough."""
    if "conditions" not in part:
        return [[part]]
    each = [_ways(one) for one in part["conditions"]]
    if part.get("match") == "any":
        return list(islice(chain(*each), MOST_WAYS))
    return [list(chain(*ways)) for ways in islice(product(*each), MOST_WAYS)]


def _values_meeting(conditions: list[Condition]) -> Iterator[Any]:
    name = conditions[0]["attribute"]
    tests = [compile_condition(condition) for condition in conditions]
    for value in _candidates(conditions):
        if all(test({name: value}) for test in tests):
            yield value


def _candidates(conditions: list[Condition]) -> Iterator[Any]:
    """The values that are named, then their neighbours, then those that meet any negative."""
    named, versions = [], []
    for condition in conditions:
        value = condition.get("value")
        if condition["operator"].startswith("version_"):
            versions.append(as_text(value) or str(value))
        elif value is not None:
            named += value if isinstance(value, list) else [value]
    yield from (*named, *versions)
    numbers = sorted(number for value in named if (number := as_number(value)) is not None)
    yield from (number + step for number in numbers for step in (1, -1))
    yield from ((low + high) / 2 for low, high in pairwise(numbers))
    yield from (not value for value in named if isinstance(value, bool))
    yield from (f"{value}.1" for value in (*versions, *named))
    if versions:
        yield from ("999.0.0", "0.0.0")
    yield from (ANY_TEXT, None)
    yield named  # a list meets several conditions that no one value can
