"""Which values and bands of numbers a personalised experiment tells apart.

Codings only grow. A listed value keeps its code and cuts never move, so the units of a context
always had the same weights as one another, whichever period they came in.
"""

import json
import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import pairwise
from typing import Any, NamedTuple

from django.db.models import F

from experiments.limits import MAX_CONTEXTS
from experiments.models import Assignment, Experiment
from experiments.models.fields import to_microseconds
from manyarm_rules.contexts import Coding, count_codes
from manyarm_rules.values import as_number, as_text

RECENT_UNITS, SAMPLE_UNITS = 50_000, 4_000
# A value is told apart once this many sampled units, and this share of them, have it.
LEAST_UNITS, LEAST_SHARE = 20, 0.01
MOST_VALUES, LONGEST_VALUE = 30, 100
MOST_BANDS, UNITS_TO_CUT = 8, 200
# An attribute is a number if this share of its values are, or if most are and the rest are so
# few words, such as "unknown".
NUMERIC_SHARE, WORDS_FOR_MISSING = 0.9, 2
# A cut may move past this share of the units to land on a round number.
ROUNDING_SHARE = 0.03
# Room is kept for this many codes of each attribute, which may begin to arrive only later.
RESERVED_CODES = 3
# Multiplying by the first, modulo the second, scatters ids whatever order units came in.
SCATTER, SCATTER_RANGE = 648_055, 2**20 - 3

Sample = Sequence[Mapping[str, Any]]


class Wish(NamedTuple):
    """One more code for an attribute: a value, or without one, a band."""

    share: float  # of the units, that it would hold
    attribute: int
    value: str | None


def sample_attributes(experiment: Experiment, now: datetime) -> Sample:
    """Those of units spread over the current period, or further back if it has few."""
    units = Assignment.objects.filter(
        experiment=experiment, exposed_us__lte=to_microseconds(now)
    ).order_by()
    times = units.order_by("-exposed_us").values_list("exposed_us", flat=True)
    if experiment.period and (older := times[RECENT_UNITS : RECENT_UNITS + 1].first()):
        since_us = min(older, to_microseconds(experiment.period.started_at))
        units = units.filter(exposed_us__gte=since_us)
    share = SAMPLE_UNITS / max(units.count(), 1)
    sampled = units.alias(place=F("id") % SCATTER_RANGE * SCATTER % SCATTER_RANGE).filter(
        place__lt=math.ceil(share * SCATTER_RANGE)
    )
    # Always on, a unit has a row for each draw. One person must not make a value common.
    by_unit = dict(sampled.values_list("unit", "attributes"))
    return [attributes or {} for attributes in by_unit.values()]


def grow_codings(codings: Sequence[Coding], sample: Sample) -> list[Coding]:
    """Add what is common in the sample, the commonest first, while the contexts are few enough."""
    found = [[attributes.get(coding["name"]) for attributes in sample] for coding in codings]
    wishes = [
        wish
        for index, coding in enumerate(codings)
        for wish in _wishes(index, coding, found[index])
    ]
    sizes = [count_codes(coding) for coding in codings]
    granted: list[list[str | None]] = [[] for _ in codings]
    for wish in sorted(wishes, key=lambda wish: -wish.share):
        wanted = [size + (index == wish.attribute) for index, size in enumerate(sizes)]
        contexts = math.prod(max(size, RESERVED_CODES) for size in wanted)
        if contexts <= MAX_CONTEXTS and sizes[wish.attribute] <= MOST_VALUES:
            sizes = wanted
            granted[wish.attribute].append(wish.value)
    return [_grown(*parts) for parts in zip(codings, granted, found, strict=True)]


def name_codes(coding: Coding) -> tuple[str, ...]:
    """The values or the bands that are told apart, in the order of their codes."""
    if not coding["cuts"]:
        return tuple(coding["values"])
    cuts = [json.dumps(cut) for cut in coding["cuts"]]
    between = (f"{low} to under {high}" for low, high in pairwise(cuts))
    return (f"under {cuts[0]}", *between, f"{cuts[-1]} or more")


def _wishes(index: int, coding: Coding, found: Sequence[Any]) -> list[Wish]:
    if coding["cuts"]:
        return []
    if not coding["values"] and _is_measured(found):
        numbers = _numbers(found)
        bands = min(MOST_BANDS, len(set(numbers))) if len(numbers) >= UNITS_TO_CUT else 0
        return [Wish(len(numbers) / len(found) / band, index, None) for band in range(1, bands + 1)]
    least = max(LEAST_UNITS, LEAST_SHARE * len(found))
    counts = Counter(text for value in found if (text := as_text(value)))
    return [
        Wish(count / len(found), index, text)
        for text, count in sorted(counts.items())
        if count >= least and len(text) <= LONGEST_VALUE and text not in coding["values"]
    ]


def _is_measured(found: Sequence[Any]) -> bool:
    """Whether these are, or may yet prove to be, amounts.

    A few whole numbers, such as plans 1 to 3, are names. But a small sample of an amount has few
    values too, and what is once listed can never be cut into bands.
    """
    present = [value for value in found if value not in (None, "")]
    numbers = _numbers(present)
    words = {as_text(value) for value in present if as_number(value) is None}
    least_share = 0.5 if len(words) <= WORDS_FOR_MISSING else NUMERIC_SHARE
    if not numbers or len(numbers) < least_share * len(present):
        return False
    if len(numbers) < UNITS_TO_CUT and not any(number % 1 for number in numbers):
        return True
    has_fractions = any(isinstance(value, float) and value % 1 for value in present)
    return has_fractions or len(set(numbers)) > MOST_BANDS


def _numbers(found: Sequence[Any]) -> list[float]:
    return sorted(number for value in found if (number := as_number(value)) is not None)


def _grown(coding: Coding, granted: Sequence[str | None], found: Sequence[Any]) -> Coding:
    values = [value for value in granted if value is not None]
    cuts = _cuts(_numbers(found), len(granted)) if None in granted else coding["cuts"]
    return Coding(name=coding["name"], values=coding["values"] + values, cuts=cuts)


def _cuts(numbers: Sequence[float], bands: int) -> list[float]:
    """Round numbers that share the sorted `numbers` out about evenly. Equal ones stay together."""
    cuts: list[float] = []
    start, leeway = 0, round(ROUNDING_SHARE * len(numbers))
    for remaining in range(bands, 1, -1):
        end = start + (len(numbers) - start) // remaining
        low = numbers[max(end - leeway, start)]
        if low == numbers[-1]:
            low = numbers[start]
        if low == numbers[-1]:
            break
        above = bisect_right(numbers, low)
        cuts.append(_roundest(low, numbers[min(max(end + leeway, above), len(numbers) - 1)]))
        start = bisect_right(numbers, math.nextafter(cuts[-1], -math.inf))
    return cuts


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits that is above `low`, and at most `high`."""
    middle = low / 2 + high / 2
    rounded = (float(f"{near:.{digits}g}") for digits in range(1, 16) for near in (high, middle))
    found = 0.0 if low < 0 <= high else next((n for n in rounded if low < n <= high), high)
    return int(found) if abs(found) < 2**53 and found % 1 == 0 else found
