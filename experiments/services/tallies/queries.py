"""The SQL that gives each unit its outcome, for SQLite and PostgreSQL alike.

`a` is a unit's assignment and `o` its observations. "+ 0" keeps a column from being used to
pick an index, where that index would be the wrong one.
"""

from collections.abc import Sequence

from experiments.models import Alias, Assignment, Observation, Tester
from experiments.stats.moments import Window

from .definitions import Definition, Measure
from .dialects import Parameters, filter_condition, json_text
from .marks import Marks

ASSIGNMENTS = Assignment._meta.db_table
OBSERVATIONS = Observation._meta.db_table
ALIASES = Alias._meta.db_table
TESTERS = Tester._meta.db_table
AGGREGATES = {"conversion": "MAX(1)", "count": "COUNT(*)", "sum": "SUM(o.value)"}

Query = tuple[str, Parameters]


def outcomes(
    definition: Definition, marks: Marks, *, after_us: int | None = None, ids: Sequence[int] = ()
) -> Query:
    """Rows of (period, arm, window, y, x, one segment a split..., the units that share them).

    Covers every unit, or those exposed after `after_us`, or the assignments in `ids`.
    """
    parameters = Parameters()
    experiment = definition.experiment_id
    where = [f"a.id + 0 <= {marks.assignment}", f"a.exposed_us + 0 <= {marks.now_us}"]
    # Each `order` is that of the index that finds the units, so SQLite needs no sort to group.
    if ids:
        where.append(f"a.id IN ({', '.join(map(str, ids))})")
        order = "a.id"
    elif after_us is not None:
        where.append(f"a.experiment_id = {experiment} AND a.exposed_us > {after_us}")
        order = "a.exposed_us, a.id"
    else:
        where.append(f"a.experiment_id = {experiment}")
        order = "a.unit, a.round, a.id"
    if definition.testers:
        where.append(
            f"a.unit NOT IN (SELECT unit FROM {TESTERS} WHERE experiment_id = {experiment})"
        )

    links, observed_unit = "", "a.unit"
    if marks.alias and not definition.pool:
        links = f"LEFT JOIN {ALIASES} l ON l.unit = a.unit AND l.id + 0 <= {marks.alias}"
        observed_unit = "COALESCE(l.other, a.unit)"
        where.append(f"NOT EXISTS ({_earlier_linked_assignment(definition, marks)})")

    closes = _closes(definition, marks)
    y, x = definition.y, definition.x
    events = ", ".join(parameters.add(event) for event in sorted({y.event, x.event}))
    segments = _segments(definition, parameters)
    columns = ", ".join(["period", "arm", "state", "y", "x", *segments])
    sql = f"""
        SELECT {columns}, COUNT(*) FROM (
            SELECT a.period, a.arm, {_window(definition, marks, closes)} AS state,
                   {_measure(y, parameters)} AS y, {_measure(x, parameters)} AS x
                   {"".join(f", {code} AS {name}" for name, code in segments.items())}
            FROM {ASSIGNMENTS} a {links}
            LEFT JOIN {OBSERVATIONS} o ON o.unit = {observed_unit} AND o.event IN ({events})
                AND o.occurred_us >= a.exposed_us + {min(y.start_us, x.start_us)}
                AND o.occurred_us < {closes}
                AND o.occurred_us + 0 <= {marks.now_us} AND o.id + 0 <= {marks.observation}
            WHERE {" AND ".join(where)}
            GROUP BY {order}
        ) units GROUP BY {columns}
    """
    return sql, parameters


def changed_assignments(definition: Definition, old: Marks, new: Marks) -> Query:
    """The ids of assignments whose window had closed by `old`, but which newer rows bear on."""
    parameters = Parameters()
    closed_us = old.now_us - definition.span_us
    events = f"{parameters.add(definition.y.event)}, {parameters.add(definition.x.event)}"
    units = f"""
        SELECT unit FROM {ASSIGNMENTS} WHERE id > {old.assignment} AND id <= {new.assignment}
            AND experiment_id + 0 = {definition.experiment_id} AND exposed_us + 0 <= {closed_us}
        UNION SELECT unit FROM {OBSERVATIONS} WHERE id > {old.observation}
            AND id <= {new.observation} AND occurred_us < {old.now_us} AND event IN ({events})
        UNION SELECT unit FROM {ALIASES} WHERE id > {old.alias} AND id <= {new.alias}
    """
    sql = f"""
        SELECT DISTINCT a.id FROM ({units}) changed
        LEFT JOIN {ALIASES} l ON l.unit = changed.unit
        CROSS JOIN {ASSIGNMENTS} a
        WHERE a.experiment_id = {definition.experiment_id}
            AND a.unit = COALESCE(l.other, changed.unit) AND a.exposed_us + 0 <= {closed_us}
    """
    return sql, parameters


def _measure(measure: Measure, parameters: Parameters) -> str:
    conditions = [
        f"o.occurred_us - a.exposed_us BETWEEN {measure.start_us} AND {measure.end_us - 1}",
        f"o.event = {parameters.add(measure.event)}",
        *(filter_condition("o.properties", item, parameters) for item in measure.filters),
    ]
    return f"COALESCE({AGGREGATES[measure.kind]} FILTER (WHERE {' AND '.join(conditions)}), 0)"


def _closes(definition: Definition, marks: Marks) -> str:
    """When a unit's window closes. A pool member's next exposure ends it early."""
    full = f"a.exposed_us + {definition.span_us}"
    if not definition.pool:
        return full
    return f"""COALESCE((
        SELECT CASE WHEN n.exposed_us < {full} THEN n.exposed_us END FROM {ASSIGNMENTS} n
        WHERE n.experiment_id = a.experiment_id AND n.unit = a.unit AND n.round > a.round
            AND n.id + 0 <= {marks.assignment}
        ORDER BY n.round LIMIT 1
    ), {full})"""


def _window(definition: Definition, marks: Marks, closes: str) -> str:
    cut_short = "".join(
        f" WHEN a.arm = {arm} AND {closes} > {retired_us} THEN {Window.CUT_SHORT:d}"
        for arm, retired_us in definition.retired_us
    )
    is_open = f"WHEN {closes} > {marks.now_us} THEN {Window.OPEN:d}"
    return f"CASE {is_open}{cut_short} ELSE {Window.CLOSED:d} END"


def _earlier_linked_assignment(definition: Definition, marks: Marks) -> str:
    return f"""
        SELECT 1 FROM {ALIASES} m CROSS JOIN {ASSIGNMENTS} b
        WHERE m.unit = a.unit AND m.id + 0 <= {marks.alias}
            AND b.experiment_id = {definition.experiment_id} AND b.unit = m.other
            AND b.id + 0 <= {marks.assignment} AND (b.exposed_us + 0, b.id) < (a.exposed_us, a.id)
    """


def _segments(definition: Definition, parameters: Parameters) -> dict[str, str]:
    """For each split, a column name and the segment's number, as `segments.labels` counts them."""
    codes, first = {}, 1
    for split in definition.splits:
        cases = "".join(
            f" WHEN {parameters.add(value)} THEN {number}"
            for number, value in enumerate(split.values, first)
        )
        other = first + len(split.values)
        value = json_text("a.attributes", split.attribute, parameters)
        codes[f"segment{first}"] = f"CASE {value}{cases} ELSE {other} END"
        first = other + 1
    return codes
