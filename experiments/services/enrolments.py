"""Storing first exposures. Whatever was stored first stands."""

from operator import attrgetter
from typing import Any

import msgspec

from experiments.limits import MAX_ARMS

from .bulk import over_rows

LOOK_ONLY = -1


class Enrolment(msgspec.Struct, array_like=True, gc=False):
    """A row to store unless the unit has one. With the arm LOOK_ONLY it is only looked up."""

    experiment_id: int
    unit: str
    round: int
    arm: int
    period: int
    exposed_us: int
    attributes: dict[str, Any] | None


class Stored(msgspec.Struct, gc=False):
    arm: int
    period: int


# Scalar subqueries, so that no planner can trade these index probes for a table scan.
_OWN = f"""
    SELECT a.period * {MAX_ARMS} + a.arm FROM experiments_assignment a
    WHERE a.experiment_id = r.experiment_id AND a.unit = r.unit AND a.round = r.round"""
_LINKED = f"""
    SELECT a.period * {MAX_ARMS} + a.arm
    FROM experiments_alias l CROSS JOIN experiments_assignment a
    WHERE l.unit = r.unit
      AND a.experiment_id = r.experiment_id AND a.unit = l.other AND a.round = r.round
    ORDER BY a.exposed_us + 0, a.id LIMIT 1"""
_IS_LINKED = "SELECT 1 FROM experiments_alias l WHERE l.unit = r.unit LIMIT 1"
_KEY = {"experiment_id": "bigint", "unit": 'text COLLATE "C"', "round": "integer"}

_INSERT = over_rows(
    f"""
    INSERT INTO experiments_assignment
        (experiment_id, unit, round, arm, period, exposed_us, attributes)
    SELECT experiment_id, unit, round, arm, period, exposed_us, attributes FROM {{rows}} r
    WHERE (SELECT 1 FROM experiments_alias LIMIT 1) IS NULL
       OR ({_IS_LINKED}) IS NULL OR ({_LINKED}) IS NULL
    ON CONFLICT DO NOTHING""",
    **_KEY,
    arm="smallint",
    period="integer",
    exposed_us="bigint",
    attributes="jsonb",
)
_READ = over_rows(
    f"SELECT CAST({{json_list}}(COALESCE(({_OWN}), ({_LINKED}))) AS text) FROM {{rows}} r", **_KEY
)
_key = attrgetter(*_KEY)
_FIELDS = [attrgetter(name) for name in reversed(_KEY)]


def store(rows: list[Enrolment]) -> list[Stored | None]:
    """For each row, the unit's stored arm: its own, else that of an id linked to it."""
    # Sorted, because two overlapping batches in different orders deadlock on PostgreSQL.
    # Stable sorts by one field at a time are several times faster than one by a tuple.
    new = [row for row in rows if row.arm != LOOK_ONLY]
    for field in _FIELDS:
        new.sort(key=field)
    if new and _INSERT.run(new)[0] == len(rows):
        return [Stored(row.arm, row.period) for row in rows]
    # A second statement: one that also inserted could not see a row committed while it waited.
    _, (found,) = _READ.run([_key(row) for row in rows])
    return [
        None if packed is None else Stored(packed % MAX_ARMS, packed // MAX_ARMS)
        for packed in msgspec.json.decode(found or "[]")
    ]
