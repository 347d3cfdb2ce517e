"""A personalised period's weights, between their stored form and a table of contexts by arms."""

from collections.abc import Callable, Sequence
from itertools import product

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from experiments.limits import MAX_CONTEXTS
from experiments.stats.aggregates.cells import Floats
from manyarm_rules.contexts import (
    Coding,
    ContextWeights,
    context_finder,
    count_codes,
    count_contexts,
)

# Enough to keep the smallest floor, and few enough that like contexts share a row.
DIGITS = 6

WeightsFinder = Callable[[str | None], dict[int, float]]


def blank_codings(names: Sequence[str]) -> list[Coding]:
    return [Coding(name=name, values=[], cuts=[]) for name in names]


def codes_of(codings: Sequence[Coding]) -> NDArray[np.intp]:
    """Every context's codes, in the order of their numbers: (contexts, attributes)."""
    return np.array(list(product(*(range(count_codes(one)) for one in codings))), np.intp)


def pack_weights(codings: Sequence[Coding], table: ArrayLike) -> ContextWeights:
    distinct, rows = np.unique(np.asarray(table).round(DIGITS), axis=0, return_inverse=True)
    return ContextWeights(
        attributes=list(codings), weights=distinct.tolist(), rows=rows.ravel().tolist()
    )


def unpack_weights(stored: ContextWeights, arms: int) -> Floats:
    """Shaped (contexts, arms), with zeros for an arm that was not yet there."""
    weights = np.array(stored["weights"], float)
    return np.pad(weights, ((0, 0), (0, arms - weights.shape[1])))[stored["rows"]]


def is_servable(stored: ContextWeights, names: object, arms: int) -> bool:
    """For weights that come from outside, in a bundle."""
    codings, weights, rows = stored["attributes"], stored["weights"], stored["rows"]
    return (
        [coding["name"] for coding in codings] == names
        and all(map(_is_sound, codings))
        and len(rows) == count_contexts(codings) <= MAX_CONTEXTS
        and all(0 <= row < len(weights) for row in rows)
        and all(len(row) == arms and min(row) >= 0 and 0 < max(row) <= 1 for row in weights)
    )


def _is_sound(coding: Coding) -> bool:
    values, cuts = coding["values"], coding["cuts"]
    are_distinct = len(set(values) - {""}) == len(values) and cuts == sorted(set(cuts))
    return are_distinct and not (values and cuts)


def weights_finder(stored: ContextWeights) -> WeightsFinder:
    """A function from a unit's attributes, as stored JSON, to the weights that it was given.

    They are by index, and without the zeros of what may be thousands of retired arms.
    """
    weights = [{arm: one for arm, one in enumerate(row) if one} for row in stored["weights"]]
    if len(weights) == 1:
        return lambda attributes: weights[0]
    rows, find = stored["rows"], context_finder(stored["attributes"])
    return lambda attributes: weights[rows[find(msgspec.json.decode(attributes or "{}") or {})]]


def earlier_contexts(codings: Sequence[Coding], earlier: Sequence[Coding]) -> list[int]:
    """For each context, the one that its units were in under earlier codings.

    Codings only ever divide the code 0, so all of a context's units were in the same one.
    """
    return list(map(context_finder(earlier), example_units(codings)))


def example_units(codings: Sequence[Coding]) -> list[dict[str, object]]:
    """The attributes of one unit in each context, in the contexts' order."""
    names, examples = [one["name"] for one in codings], product(*map(_example_values, codings))
    return [dict(zip(names, values, strict=True)) for values in examples]


def _example_values(coding: Coding) -> list[object]:
    if cuts := coding["cuts"]:
        return [None, float(np.nextafter(cuts[0], -np.inf)), *cuts]
    return [None, *coding["values"]]
