"""Storing assignments. Whatever was stored first stands."""

from operator import attrgetter
from typing import Any

import msgspec

from experiments.database.row_statements import over_rows
from experiments.limits import MAX_ARMS

LOOK_ONLY = -1


class AssignmentRow(msgspec.Struct, array_like=True, gc=False):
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


def _probe(figure: str, unit: str) -> str:
    """A scalar subquery, which no planner can turn into a join that scans the experiment."""
    return f"""
        SELECT {figure} FROM experiments_assignment a
        WHERE a.experiment_id = r.experiment_id AND a.unit = {unit} AND a.round = r.round"""


_PACKED = f"a.period * {MAX_ARMS} + a.arm"
_OWN = _probe(_PACKED, "r.unit")
_LINKED = f"""
    SELECT packed FROM (
        SELECT ({_probe(_PACKED, "l.other")}) AS packed,
            ({_probe("a.exposed_us", "l.other")}) AS exposed, ({_probe("a.id", "l.other")}) AS id
        FROM experiments_alias l WHERE l.unit = r.unit
    ) linked ORDER BY exposed NULLS LAST, id LIMIT 1"""
_KEY = {"experiment_id": "bigint", "unit": 'text COLLATE "C"', "round": "integer"}

_INSERT = over_rows(
    f"""
    INSERT INTO experiments_assignment
        (experiment_id, unit, round, arm, period, exposed_us, attributes)
    SELECT experiment_id, unit, round, arm, period, exposed_us, attributes FROM {{rows}} r
    WHERE (SELECT 1 FROM experiments_alias LIMIT 1) IS NULL OR ({_LINKED}) IS NULL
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


def store_assignments(rows: list[AssignmentRow]) -> list[Stored | None]:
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
