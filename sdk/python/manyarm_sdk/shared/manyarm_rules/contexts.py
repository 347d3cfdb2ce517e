"""Which context a unit is in. A personalised experiment has weights for each context.

Each attribute gives a code. Listed values have the codes from 1, and so do the bands that `cuts`
divide the numbers into; a cut begins a band. Anything else, missing or not, has the code 0.
A context's number has these codes as its digits, with the last attribute's changing fastest.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict

from .hashing import drawer, edges
from .values import as_number, as_sent, as_text

LARGEST_EXACT = 2**53  # Past it, a whole number is rounded as JavaScript rounds it.


class Coding(TypedDict):
    """An attribute has values or cuts, never both. With neither, every unit has the code 0."""

    name: str
    values: list[str]
    cuts: list[float]


class ContextWeights(TypedDict):
    attributes: list[Coding]
    weights: list[list[float]]  # Rows of weights by arm, which contexts may share.
    rows: list[int]  # Each context's row.


def count_codes(coding: Coding) -> int:
    return 1 + (len(coding["cuts"]) + 1 if coding["cuts"] else len(coding["values"]))


def count_contexts(codings: Sequence[Coding]) -> int:
    return math.prod(map(count_codes, codings))


def context_finder(codings: Sequence[Coding]) -> Callable[[Mapping[str, Any]], int]:
    """A function from a unit's attributes to the number of its context."""
    listed, banded, step = [], [], 1
    for coding in reversed(codings):
        if coding["cuts"]:
            banded.append((coding["name"], coding["cuts"], step))
        elif coding["values"]:
            steps: dict[object, int] = {
                value: step * code for code, value in enumerate(coding["values"], 1)
            }
            steps |= {flag: steps.get(as_text(flag), 0) for flag in (True, False)}
            listed.append((coding["name"], steps))
        step *= count_codes(coding)

    def find(attributes: Mapping[str, Any]) -> int:
        context = 0
        for name, steps in listed:
            found = attributes.get(name)
            if type(found) is not str and type(found) is not bool:
                found = as_text(as_sent(found))
            if found in steps:
                context += steps[found]
        for name, cuts, step in banded:
            found = attributes.get(name)
            if (type(found) is not int and type(found) is not float) or not (
                -LARGEST_EXACT <= found <= LARGEST_EXACT
            ):
                found = as_number(as_sent(found))
            if found is not None:
                context += step * (1 + bisect_right(cuts, found))
        return context

    return find


def context_picker(
    salt: str, contexts: ContextWeights
) -> Callable[[str, Mapping[str, Any] | None], int]:
    """A function from a new unit and its attributes to the index of its arm."""
    find, draw_unit = context_finder(contexts["attributes"]), drawer(salt, "arm")
    by_row = [edges(weights) for weights in contexts["weights"]]
    ends = [by_row[row] for row in contexts["rows"]]
    return lambda unit, attributes: bisect_right(ends[find(attributes or {})], draw_unit(unit))
