"""From the rows of the query for outcomes to sums."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from django.db import connection

from experiments.stats.aggregates.details import ListedUnits, Lists, unit_keys
from experiments.stats.aggregates.moments import (
    CONTEXT,
    COUNT,
    DAY,
    SEGMENT,
    X_SIZE,
    Y_SIZE,
    Moments,
)
from experiments.stats.aggregates.outcomes import HISTORY_STEP

from .queries import Query
from .specs import TallySpec

ROWS_AT_ONCE = 20_000
GROUPS_AT_ONCE = 60_000

Rows = Sequence[Sequence[Any]]


def read_sums(definition: TallySpec, query: Query) -> Moments:
    """By period, before any are folded together."""
    merged = Moments.combine([])
    parts: list[Moments] = []
    with connection.chunked_cursor() as cursor:
        cursor.execute(*query)
        while rows := cursor.fetchmany(ROWS_AT_ONCE):
            parts += _sums(definition, rows)
            if sum(part.keys.shape[1] for part in parts) > GROUPS_AT_ONCE + merged.keys.shape[1]:
                merged, parts = Moments.combine([merged, *parts]), []
    moments = Moments.combine([merged, *parts])
    # Units with values were listed twice: take them out of the groups of zeros.
    has_values = (moments.keys[Y_SIZE] != 0) | (moments.keys[X_SIZE] != 0)
    twice = moments.where(has_values & (moments.keys[SEGMENT] >= 0))
    segment, period, arm, window = twice.keys[:Y_SIZE]
    zeros = Moments.of_units(
        0,
        segment=segment,
        period=period,
        arm=arm,
        window=window,
        day=twice.keys[DAY],
        context=twice.keys[CONTEXT],
        count=-twice.sums[COUNT],
    )
    return Moments.combine([moments, zeros])


def _sums(definition: TallySpec, rows: Rows) -> Iterator[Moments]:
    details = definition.details
    numbers = chain.from_iterable((row[:-1] for row in rows) if details else rows)
    table = np.fromiter(numbers, float).reshape(len(rows), -1)
    period, day, arm, window, context, *segments, y, x, count = table.T
    if details:
        texts = [row[-1] for row in rows]
        lists = Lists.from_texts(texts)
        y = details.outcomes(definition.y, y, lists)
        # A unit that is listed only for its details is already among the zeros.
        count = count * ((y != 0) | (x != 0) | np.array([text is None for text in texts]))
        keys = unit_keys(period=period - 1, arm=arm, window=window, day=day, context=context)
        own_segments = [segment.astype(np.int64) for segment in segments]
        units = ListedUnits(keys, own_segments, y, lists, keeps_periods=bool(definition.hold_us))
        yield details.groups(definition.y, units)

    of_units = partial(Moments.of_units, period=period - 1, arm=arm, window=window, context=context)
    yield of_units(y, x, day=day, count=count, x_step=1 if definition.is_ratio else HISTORY_STEP)
    if not definition.is_ratio:
        # Segments go without history or days, which would multiply their groups.
        x, count = np.zeros(1), count * ((y != 0) | (x == 0))
    for segment in segments:
        yield of_units(y, x, segment=segment, count=count)
