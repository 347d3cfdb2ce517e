"""A personalised period's weights, between their stored form and a table of contexts by arms."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from numpy.typing import ArrayLike, NDArray

from experiments.stats.aggregates.cells import Floats
from manyarm_rules.contexts import Coding, ContextWeights, context_finder, count_codes

# Enough to keep the smallest floor, and few enough that like contexts share a row.
DIGITS = 6


def blank_codings(names: Sequence[str]) -> list[Coding]:
    return [Coding(name=name, values=[], cuts=[]) for name in names]


def codes_of(codings: Sequence[Coding]) -> NDArray[np.intp]:
    """Every context's codes, in the order of their numbers: (contexts, attributes)."""
    return np.array(list(product(*(range(count_codes(one)) for one in codings))), np.intp)


def pack_weights(codings: Sequence[Coding], table: ArrayLike) -> ContextWeights:
    distinct, rows = np.unique(np.round(table, DIGITS), axis=0, return_inverse=True)
    return ContextWeights(
        attributes=list(codings), weights=distinct.tolist(), rows=rows.ravel().tolist()
    )


def unpack_weights(stored: ContextWeights, arms: int) -> Floats:
    """Shaped (contexts, arms), with zeros for an arm that was not yet there."""
    weights = np.array(stored["weights"], float)
    return np.pad(weights, ((0, 0), (0, arms - weights.shape[1])))[stored["rows"]]


def earlier_contexts(codings: Sequence[Coding], earlier: Sequence[Coding]) -> list[int]:
    """For each context, the one that its units were in under earlier codings.

    Codings only ever divide the code 0, so all of a context's units were in the same one.
    """
    names, find = [one["name"] for one in codings], context_finder(earlier)
    examples = product(*map(_example_values, codings))
    return [find(dict(zip(names, values, strict=True))) for values in examples]


def _example_values(coding: Coding) -> list[object]:
    if cuts := coding["cuts"]:
        return [None, float(np.nextafter(cuts[0], -np.inf)), *cuts]
    return [None, *coding["values"]]
