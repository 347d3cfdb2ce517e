"""Bring a stored tally up to new marks.

Units whose window was open are simply tallied again. A closed unit changes only through a late
row, and is then subtracted as it stood at the old marks and added as it stands at the new.
"""

import io
from dataclasses import asdict

import numpy as np
from django.db import connection

from experiments.models import Tally
from experiments.stats.moments import COUNT, SEGMENT, WINDOW, Moments, Window

from . import queries
from .definitions import Definition
from .marks import Marks

ROWS_AT_ONCE = 20_000
IDS_AT_ONCE = 5_000
# Looking through this many new rows for late ones costs about as much as tallying one unit.
ROWS_A_UNIT = 20


def tally(definition: Definition, marks: Marks) -> Moments:
    """The sums at `marks`, which are stored for the next update to start from."""
    key = {"experiment_id": definition.experiment_id, "metric_id": definition.metric_id}
    fingerprint = definition.fingerprint
    stored = Tally.objects.filter(**key, fingerprint=fingerprint).first()
    moments = None
    if stored is not None:
        moments = advance(definition, _load(stored.groups), Marks(**stored.marks), marks)
    if moments is None:
        moments = tally_afresh(definition, marks)
    if marks.settled and not definition.pool:
        Tally.objects.bulk_create(
            [Tally(**key, fingerprint=fingerprint, marks=asdict(marks), groups=_dump(moments))],
            update_conflicts=True,
            unique_fields=["experiment", "metric"],
            update_fields=["fingerprint", "marks", "groups"],
        )
    return moments


def tally_afresh(definition: Definition, marks: Marks) -> Moments:
    return _run(definition, queries.outcomes(definition, marks))


def advance(definition: Definition, moments: Moments, old: Marks, new: Marks) -> Moments | None:
    """The sums at `new` from those at `old`, or None where starting afresh is cheaper."""
    closed = moments.where(moments.keys[WINDOW] != Window.OPEN)
    units = closed.sums[COUNT, closed.keys[SEGMENT] == 0].sum()
    rows = new.rows_since(old)
    if rows is None or rows > ROWS_A_UNIT * units:
        return None
    with connection.cursor() as cursor:
        cursor.execute(*queries.changed_assignments(definition, old, new))
        changed = [row[0] for row in cursor.fetchmany(int(units) // 2 + 1)]
    if len(changed) > units // 2:
        return None
    recent = queries.outcomes(definition, new, after_us=old.now_us - definition.span_us)
    parts = [closed, _run(definition, recent)]
    for start in range(0, len(changed), IDS_AT_ONCE):
        ids = changed[start : start + IDS_AT_ONCE]
        parts.append(-_run(definition, queries.outcomes(definition, old, ids=ids)))
        parts.append(_run(definition, queries.outcomes(definition, new, ids=ids)))
    return Moments.combine(parts)


def _run(definition: Definition, query: queries.Query) -> Moments:
    parts: list[Moments] = []
    with connection.chunked_cursor() as cursor:
        cursor.execute(*query)
        while rows := cursor.fetchmany(ROWS_AT_ONCE):
            period, arm, window, y, x, *segments, count = np.array(rows, float).T
            keys = {"period": period - 1, "arm": arm, "window": window, "count": count}
            parts.append(Moments.of_units(y, x, **keys))
            # Segments go without history, which would multiply their groups.
            x = x * definition.is_ratio
            parts.extend(Moments.of_units(y, x, segment=segment, **keys) for segment in segments)
    return Moments.combine(parts)


def _dump(moments: Moments) -> bytes:
    file = io.BytesIO()
    np.savez(file, keys=moments.keys.astype(np.int32), origins=moments.origins, sums=moments.sums)
    return file.getvalue()


def _load(groups: bytes | memoryview) -> Moments:
    with np.load(io.BytesIO(groups)) as arrays:
        return Moments(arrays["keys"].astype(np.int64), arrays["origins"], arrays["sums"])
