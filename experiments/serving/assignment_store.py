"""Storing assignments: one for each person. Whatever was stored first stands."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import msgspec

from experiments.database.row_statements import Statement, over_rows
from experiments.limits import MAX_ARMS_EVER
from experiments.models.links import FOREVER

LOOK_ONLY = -1

Key = tuple[int, str, int]  # An experiment's id, a unit and a round.
# A stored assignment, to `unpack`; failing that a linked unit's person; failing that None.
Found = int | str | None


class PlainRow(msgspec.Struct, array_like=True, gc=False):
    """A row to store unless the unit has one. Each further field would slow every assignment."""

    experiment_id: int
    unit: str
    round: int
    arm: int
    period: int
    exposed_us: int
    attributes: dict[str, Any] | None


class AssignmentRow(PlainRow):
    """With what a file or an account adds. With the arm LOOK_ONLY it is only looked up."""

    precision_us: int | None = None
    imported_by_id: int | None = None
    account_id: int | None = None


class Stored(msgspec.Struct, gc=False):
    arm: int
    period: int


_KEY = {"experiment_id": "bigint", "unit": 'text COLLATE "C"', "round": "integer"}
# Later rounds are not looked up by person: a pool's members stay apart, and see redraws.py.
_ITS_LINK = f"""
    FROM experiments_linkedid l WHERE l.unit = r.unit AND l.until = {FOREVER} AND r.round = 0"""
_PACKED = f"CAST(a.period AS bigint) * {MAX_ARMS_EVER} + a.arm"
_IN_ROUND = "a.experiment_id = r.experiment_id AND a.round = r.round"
_OF_FELLOW = f"{_IN_ROUND} AND a.unit = m.unit"


def _reading(as_json: str, fellows_assignment: str) -> Statement:
    """The unit's own assignment, else its person's earliest, else its person."""
    own = f"(SELECT {_PACKED} FROM experiments_assignment a WHERE {_IN_ROUND} AND a.unit = r.unit)"
    # "+ 0" keeps a column from picking the wrong index.
    earliest = f"""(
        SELECT {_PACKED} FROM experiments_linkedid m CROSS JOIN {fellows_assignment}
        WHERE m.person = l.person AND m.until + 0 = {FOREVER} AND m.unit <> r.unit
        ORDER BY a.exposed_us + 0, a.id LIMIT 1)"""
    linked = f"(SELECT COALESCE({as_json}({earliest}), {as_json}(l.person)) {_ITS_LINK})"
    found = f"COALESCE({as_json}({own}), {linked})"
    return over_rows(f"SELECT CAST({{json_list}}({found}) AS text) FROM {{rows}} r", **_KEY)


def _inserting(condition: str, **extra: str) -> Statement:
    served = {"arm": "smallint", "period": "integer", "exposed_us": "bigint", "attributes": "jsonb"}
    columns = _KEY | served | extra
    names = ", ".join(columns)
    return over_rows(
        f"""
        INSERT INTO experiments_assignment ({names}) SELECT {names} FROM {{rows}} r
        WHERE {condition} ON CONFLICT DO NOTHING""",
        **columns,
    )


# Both joins are of a kind that no planner can turn into a scan of the experiment.
_CROSS = f"experiments_assignment a ON {_OF_FELLOW}"
_LATERAL = f"""LATERAL (
    SELECT id, arm, period, exposed_us FROM experiments_assignment a
    WHERE {_OF_FELLOW} OFFSET 0) a"""
_READ = Statement(_reading("", _CROSS).sqlite, _reading("to_json", _LATERAL).postgresql)
_INSERT = _inserting("true")
_REST = {"precision_us": "bigint", "imported_by_id": "bigint", "account_id": "bigint"}
_INSERT_WHOLE = _inserting("true", **_REST)
_UNLINKED = (
    f"(SELECT 1 FROM experiments_linkedid LIMIT 1) IS NULL OR (SELECT 1 {_ITS_LINK}) IS NULL"
)
_INSERT_UNLINKED = _inserting(_UNLINKED)
_INSERT_WHOLE_UNLINKED = _inserting(_UNLINKED, **_REST)
key_of = attrgetter(*_KEY)
_FIELDS = [attrgetter(name) for name in reversed(_KEY)]


def pack(arm: int, period: int) -> int:
    return period * MAX_ARMS_EVER + arm


def unpack(found: int) -> Stored:
    return Stored(found % MAX_ARMS_EVER, found // MAX_ARMS_EVER)


def look_up(keys: Sequence[Key]) -> list[Found]:
    return msgspec.json.decode(_READ.run(keys)[1][0]) if keys else []


def insert(rows: list[PlainRow]) -> bool:
    """For rows that were looked up. False if another process has stored one of them since."""
    return not rows or _INSERT.run(_in_order(rows))[0] == len(rows)


def insert_whole(rows: list[AssignmentRow]) -> None:
    if rows:
        _INSERT_WHOLE.run(_in_order(rows))


def insert_unlinked(rows: list[PlainRow]) -> bool:
    """Stores those of units that are new and have no link. True if that is all of them."""
    return _INSERT_UNLINKED.run(_in_order(rows))[0] == len(rows)


def store_assignments(rows: list[AssignmentRow]) -> list[Stored | None]:
    """For rows whose arms were chosen elsewhere. Gives each unit's arm as it then stands."""
    keys = [key_of(row) for row in rows]
    found = look_up(keys)
    firsts: dict[Key, AssignmentRow] = {}
    for row, person in zip(rows, found, strict=True):
        if row.arm != LOOK_ONLY and not isinstance(person, int):
            key = row.experiment_id, person or row.unit, row.round
            if key not in firsts or row.exposed_us < firsts[key].exposed_us:
                firsts[key] = row
    if firsts and _INSERT_WHOLE.run(_in_order(list(firsts.values())))[0] == len(rows):
        return [Stored(row.arm, row.period) for row in rows]
    if firsts:
        found = look_up(keys)
    return [unpack(one) if isinstance(one, int) else None for one in found]


def store_sifted(rows: list[AssignmentRow]) -> None:
    """For rows of distinct units. Only those with links then need looking up."""
    if rows and _INSERT_WHOLE_UNLINKED.run(_in_order(rows))[0] < len(rows):
        store_assignments(rows)


def _in_order(rows: Sequence[PlainRow]) -> Sequence[PlainRow]:
    """Two overlapping batches in different orders would deadlock on PostgreSQL."""
    if len(rows) == 1:
        return rows
    ordered = list(rows)
    # Stable sorts by one field at a time are several times faster than one by a tuple.
    for field in _FIELDS:
        ordered.sort(key=field)
    return ordered
