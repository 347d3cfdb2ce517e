"""Units' values in bins, with the sums that give the variance of the share above any edge.

Rank a unit's n values from the largest. If y of them lie above an edge, then y² is the sum of
2 rank - 1 over those values, and n y the sum of n. So each value adds these figures to its bin,
and adding up the bins above an edge gives the sums over units that the delta method needs.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .cells import Floats
from .details import ListedUnits, summed
from .moments import ARM, COUNT, SEGMENT, SIZE_BIAS, X_SIZE, Y_SIZE, Integers, Moments, size_of
from .screening import Rule

# Keys: a value's bin, and the size of its unit's number of values.
BIN, HEAVINESS = Y_SIZE, X_SIZE
# Rows of sums, beside COUNT. A value's place runs from 0 to 1 across its bin.
PLACE, PLACE_SQUARED, LARGEST, RANKS, FELLOWS = range(5)
# A unit with up to this many values is never capped or left out, so such units share groups.
LIGHT_UNIT = 16
# Bins in each doubling of a value: by cell and by arm, for everyone and then for a segment.
CELL_BINS, ARM_BINS = (32, 8), (2048, 128)


def histograms(units: ListedUnits) -> Moments:
    """Coarse ones for comparisons and fine ones for plain figures, for each segment."""
    owners, lengths = units.lists.owners, units.lists.lengths
    values = units.lists.numbers[np.lexsort((-units.lists.numbers, owners))]
    rank = np.arange(1, len(values) + 1) - (np.cumsum(lengths) - lengths)[owners]
    spread = {LARGEST: rank == 1, RANKS: 2.0 * rank - 1, FELLOWS: lengths[owners]}
    heaviness = size_of(np.maximum(lengths, LIGHT_UNIT))

    def binned(keys: Integers, bins: int, figures: dict) -> Moments:
        keys[HEAVINESS] = heaviness
        keys = keys[:, owners]
        keys[BIN], place = bin_of(values, bins)
        return summed(keys, {COUNT: 1.0, PLACE: place, PLACE_SQUARED: place**2, **figures})

    parts = []
    for segment in (None, *units.segments):
        is_segment = segment is not None
        parts.append(binned(units.keys_by_cell(segment), CELL_BINS[is_segment], spread))
        parts.append(binned(units.keys_by_arm(segment), ARM_BINS[is_segment], {}))
    return Moments.joined(parts)


def is_of_segment(histogram: Moments) -> bool:
    return bool((histogram.keys[SEGMENT] < -2).any())


def bin_of(values: Floats, bins: int) -> tuple[Integers, Floats]:
    """Each value's bin and its place there. Bins rise with values, and zero has its own."""
    fraction, exponent = np.frexp(np.abs(values))
    place, step = np.modf((2 * fraction - 1) * bins)
    number = np.sign(values) * ((exponent + SIZE_BIAS) * bins + step)
    return number.astype(np.int64), place * (values != 0)


def value_at(number: Integers, place: Floats | float, bins: int) -> Floats:
    exponent, step = np.divmod(np.abs(number), bins)
    return np.sign(number) * np.ldexp(1 + (step + place) / bins, exponent - SIZE_BIAS - 1)


def without_bots(histogram: Moments, rules: Sequence[Rule]) -> Moments:
    limits = [max(rule.limit, LIGHT_UNIT) for rule in rules if rule.decision != "real"]
    if not limits:
        return histogram
    return histogram.where(histogram.keys[HEAVINESS] <= size_of(min(limits)))


def lightened(histogram: Moments, cap: float | None) -> Moments:
    """Halve the weight of a unit's values until they count as at most `cap` of them."""
    if cap is None:
        return histogram
    weight = 0.5 ** np.maximum(histogram.keys[HEAVINESS] - size_of(max(cap, LIGHT_UNIT)), 0)
    sums = histogram.sums.copy()
    sums[[COUNT, PLACE, PLACE_SQUARED]] *= weight
    sums[[RANKS, FELLOWS]] *= weight**2
    return replace(histogram, sums=sums)


def plain_quantiles(histogram: Moments, arms: int, share: float) -> list[float | None]:
    """Each arm's quantile, between its two nearest values. A bin's mean stands for its values."""
    bins = ARM_BINS[is_of_segment(histogram)]
    quantiles: list[float | None] = []
    for arm in range(arms):
        own = histogram.keys[ARM] == arm
        numbers, index = np.unique(histogram.keys[BIN, own], return_inverse=True)
        count, places = (np.bincount(index, histogram.sums[row, own]) for row in (COUNT, PLACE))
        if not count.any():
            quantiles.append(None)
            continue
        part, below = np.modf((count.sum() - 1) * share)
        nearest = np.searchsorted(count.cumsum(), [below, below + (part > 0)], side="right")
        low, high = value_at(numbers[nearest], places[nearest] / count[nearest], bins)
        quantiles.append(float(f"{low + part * (high - low):.12g}"))
    return quantiles
