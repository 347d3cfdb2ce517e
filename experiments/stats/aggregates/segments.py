"""Results within groups of units."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

MOST_VALUES = 8
MOST_AUTOMATIC_ATTRIBUTES = 3
# An attribute is picked unasked only for values that this many sampled units, and this share, have.
LEAST_UNITS, LEAST_SHARE = 20, 0.02
OTHER = "(other or not set)"


@dataclass(frozen=True)
class Split:
    """An attribute, and the values that get a segment each. The rest share one more."""

    attribute: str
    values: tuple[str, ...]


def choose_splits(sample: Sequence[Mapping[str, str]], wanted: Sequence[str]) -> tuple[Split, ...]:
    """The commonest values of the wanted attributes, or else of a few that divide units well."""
    seen: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for attributes in sample:
        for name, value in attributes.items():
            seen[name][value] += 1

    def commonest(name: str, least: float) -> tuple[str, ...]:
        ranked = sorted(seen[name], key=lambda value: (-seen[name][value], value))[:MOST_VALUES]
        return tuple(sorted(value for value in ranked if seen[name][value] >= least))

    if wanted:
        return tuple(Split(name, commonest(name, 1)) for name in wanted if seen[name])
    least = max(LEAST_UNITS, LEAST_SHARE * len(sample))
    splits = []
    for name in sorted(seen):
        values = commonest(name, least)
        units = [seen[name][value] for value in values]
        if 2 * sum(units) >= seen[name].total() and max(units) <= len(sample) - least:
            splits.append(Split(name, values))
    return tuple(splits[:MOST_AUTOMATIC_ATTRIBUTES])


def labels(splits: Sequence[Split]) -> list[tuple[str, str]]:
    """Each segment's attribute and value. Segments are numbered from 1 in this order."""
    return [(split.attribute, value) for split in splits for value in (*split.values, OTHER)]


def corrected_alpha(alpha: float, segments: int, arms: int) -> float:
    """Bonferroni's level: all the segments' intervals hold together with chance 1 - alpha."""
    return alpha / max(segments * (arms - 1), 1)
