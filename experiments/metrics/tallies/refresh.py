"""Bring a stored tally up to new marks.

Units whose window was open are simply tallied again. A closed unit changes only through a late
row, and is then subtracted as it stood at the old marks and added as it stands at the new.
In a pool, open windows are subtracted and added in that way too.
"""

import io
import zlib
from dataclasses import asdict
from functools import partial
from itertools import chain

import numpy as np
from django.db import connection

from experiments.models import Tally
from experiments.stats.aggregates.folds import without_balance
from experiments.stats.aggregates.moments import (
    CONTEXT,
    COUNT,
    DAY,
    SEGMENT,
    WINDOW,
    X_SIZE,
    Y_SIZE,
    Moments,
    Window,
)
from experiments.stats.aggregates.outcomes import HISTORY_STEP

from . import queries, tuning
from .folding import fold_periods
from .marks import Marks
from .pools import unsettled_assignments
from .specs import TallySpec

ROWS_AT_ONCE = 20_000
GROUPS_AT_ONCE = 60_000
IDS_AT_ONCE = 5_000
# Looking through this many new rows for late ones costs about as much as tallying one unit.
ROWS_A_UNIT = 20


def tally(definition: TallySpec, marks: Marks) -> Moments:
    """The sums at `marks`, which are stored for the next update to start from."""
    key = {"experiment_id": definition.experiment_id, "metric_id": definition.metric_id}
    fingerprint = definition.fingerprint
    stored = Tally.objects.filter(**key, fingerprint=fingerprint).first()
    moments = None
    if stored is not None:
        with tuning.for_a_few_units():
            moments = advance(definition, _load(stored.groups), Marks(**stored.marks), marks)
    if moments is None:
        moments = tally_afresh(definition, marks)
    if marks.settled:
        Tally.objects.bulk_create(
            [Tally(**key, fingerprint=fingerprint, marks=asdict(marks), groups=_dump(moments))],
            update_conflicts=True,
            unique_fields=["experiment", "metric"],
            update_fields=["fingerprint", "marks", "groups"],
        )
    return moments


def tally_afresh(definition: TallySpec, marks: Marks) -> Moments:
    with tuning.for_all_units(marks.assignment):
        return _run(definition, queries.outcomes(definition, marks))


def advance(definition: TallySpec, moments: Moments, old: Marks, new: Marks) -> Moments | None:
    """The sums at `new` from those at `old`, or None where starting afresh is cheaper."""
    kept = moments
    if not definition.pool:
        kept = moments.where(np.isin(moments.keys[WINDOW], [Window.CLOSED, Window.CUT_SHORT]))
    units = without_balance(kept.where(kept.keys[SEGMENT] == 0)).sums[COUNT].sum()
    rows = new.rows_since(old)
    if rows is None or rows > ROWS_A_UNIT * units:
        return None
    find_changed = unsettled_assignments if definition.pool else queries.changed_assignments
    with connection.cursor() as cursor:
        cursor.execute(*find_changed(definition, old, new))
        changed = [row[0] for row in cursor.fetchmany(int(units) // 2 + 1)]
    if len(changed) > units // 2:
        return None
    parts = [kept]
    if not definition.pool:
        recent = queries.outcomes(definition, new, after_us=old.closing_us - definition.span_us)
        parts.append(_run(definition, recent))
    for start in range(0, len(changed), IDS_AT_ONCE):
        ids = changed[start : start + IDS_AT_ONCE]
        parts.append(-_run(definition, queries.outcomes(definition, old, ids=ids)))
        parts.append(_run(definition, queries.outcomes(definition, new, ids=ids)))
    return Moments.combine(parts)


def _run(definition: TallySpec, query: queries.Query) -> Moments:
    parts: list[Moments] = []
    x_step = 1 if definition.is_ratio else HISTORY_STEP
    with connection.chunked_cursor() as cursor:
        cursor.execute(*query)
        while rows := cursor.fetchmany(ROWS_AT_ONCE):
            table = np.fromiter(chain.from_iterable(rows), float).reshape(len(rows), -1)
            period, day, arm, window, context, *segments, y, x, count = table.T
            of_units = partial(
                Moments.of_units, period=period - 1, arm=arm, window=window, context=context
            )
            parts.append(of_units(y, x, day=day, count=count, x_step=x_step))
            if not definition.is_ratio:
                # Segments go without history or days, which would multiply their groups.
                x, count = 0, count * ((y != 0) | (x == 0))
            parts.extend(of_units(y, x, segment=segment, count=count) for segment in segments)
            if sum(part.keys.shape[1] for part in parts[1:]) > GROUPS_AT_ONCE:
                parts = [Moments.combine(parts)]
    moments = Moments.combine(parts)
    # Units with values were listed twice: take them out of the groups of zeros.
    twice = moments.where((moments.keys[Y_SIZE] != 0) | (moments.keys[X_SIZE] != 0))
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
    return fold_periods(definition.experiment_id, Moments.combine([moments, zeros]))


def _dump(moments: Moments) -> bytes:
    file = io.BytesIO()
    np.savez(file, keys=moments.keys.astype(np.int32), origins=moments.origins, sums=moments.sums)
    # PostgreSQL would otherwise compress it, several times more slowly.
    return zlib.compress(file.getvalue(), level=1)


def _load(groups: bytes | memoryview) -> Moments:
    with np.load(io.BytesIO(zlib.decompress(groups))) as arrays:
        return Moments(arrays["keys"].astype(np.int64), arrays["origins"], arrays["sums"])
