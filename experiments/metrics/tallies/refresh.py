"""Bring a stored tally up to new marks.

Units whose window was open are simply tallied again. A closed unit changes only through a late
row, and is then subtracted as it stood at the old marks and added as it stands at the new.
In a pool, open windows are subtracted and added in that way too.
"""

import io
import zlib
from dataclasses import asdict

import numpy as np
from django.db import connection

from experiments.models import Tally
from experiments.stats.aggregates.details import without_plain_balance
from experiments.stats.aggregates.folds import without_balance
from experiments.stats.aggregates.moments import (
    COUNT,
    PERIOD,
    SEGMENT,
    WINDOW,
    Moments,
    Window,
)

from . import queries, tuning
from .folding import fold_periods
from .marks import Marks
from .pools import unsettled_assignments
from .reading import read_sums
from .specs import TallySpec

IDS_AT_ONCE = 5_000
# Looking through this many new rows for late ones costs about as much as tallying one unit.
ROWS_A_UNIT = 20


def tally(definition: TallySpec, marks: Marks) -> Moments:
    """The sums at `marks`, which are stored for the next update to start from."""
    if definition.settled_us is not None:  # any unit may still change, so nothing could be reused
        return tally_afresh(definition, marks)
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
    after_us = definition.first_us - 1 if definition.first_period > 1 else None
    with tuning.for_all_units(marks.assignment):
        return _run(definition, queries.outcomes(definition, marks, after_us=after_us))


def advance(definition: TallySpec, moments: Moments, old: Marks, new: Marks) -> Moments | None:
    """The sums at `new` from those at `old`, or None where starting afresh is cheaper."""
    kept = moments = moments.where(moments.keys[PERIOD] >= definition.first_period - 1)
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
    folded = fold_periods(definition.experiment_id, read_sums(definition, query))
    return without_plain_balance(folded) if definition.hold_us else folded


def _dump(moments: Moments) -> bytes:
    file = io.BytesIO()
    np.savez(file, keys=moments.keys.astype(np.int32), origins=moments.origins, sums=moments.sums)
    # PostgreSQL would otherwise compress it, several times more slowly.
    return zlib.compress(file.getvalue(), level=1)


def _load(groups: bytes | memoryview) -> Moments:
    with np.load(io.BytesIO(zlib.decompress(groups))) as arrays:
        return Moments(arrays["keys"].astype(np.int64), arrays["origins"], arrays["sums"])
