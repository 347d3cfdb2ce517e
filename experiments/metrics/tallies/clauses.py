"""The rules of counting, as pieces of SQL.

`a` is a unit's assignment and `o` its observations. "+ 0" keeps a column from being used to
pick an index, where that index would be the wrong one.
"""

from collections.abc import Sequence

from experiments.metrics.kinds import kind_of
from experiments.models import Alias, Assignment, Observation
from experiments.stats.aggregates.moments import Window

from .dialects import Parameters, filter_condition, json_text
from .marks import Marks
from .specs import Measure, TallySpec

ASSIGNMENTS = Assignment._meta.db_table
OBSERVATIONS = Observation._meta.db_table
ALIASES = Alias._meta.db_table


def counted_units(
    definition: TallySpec,
    marks: Marks,
    parameters: Parameters,
    after_us: int | None = None,
    ids: Sequence[int] = (),
) -> str:
    """The assignments that count: one a person, and none of a tester."""
    conditions = [f"a.id + 0 <= {marks.assignment}"]
    if ids:
        conditions.append(f"a.id IN ({', '.join(map(str, ids))})")
    else:
        conditions.append(f"a.experiment_id = {definition.experiment_id}")
    if after_us is not None:
        conditions.append(f"a.exposed_us > {after_us}")
    if definition.testers:
        conditions.append(f"a.unit NOT IN ({', '.join(map(parameters.add, definition.testers))})")
    if _has_links(definition, marks):
        conditions.append(f"NOT EXISTS ({_earlier_linked_assignment(definition, marks)})")
    return " AND ".join(conditions)


def _has_links(definition: TallySpec, marks: Marks) -> bool:
    return bool(marks.alias) and not definition.pool


def observations(
    definition: TallySpec, marks: Marks, parameters: Parameters
) -> tuple[str, str, str]:
    """The join to linked ids, and the conditions on whose and when an observation is."""
    y, x = definition.y, definition.x
    links, unit = "", "a.unit"
    if _has_links(definition, marks):
        links = f"LEFT JOIN {ALIASES} l ON l.unit = a.unit AND l.id + 0 <= {marks.alias}"
        unit = "COALESCE(l.other, a.unit)"
    events = ", ".join(map(parameters.add, sorted({y.event, x.event})))
    in_time = f"""
        o.occurred_us >= a.exposed_us + {min(y.start_us, x.start_us)}
        AND o.occurred_us < {_closes(definition, marks)}
        AND o.occurred_us + 0 <= {marks.now_us} AND o.id + 0 <= {marks.observation}
    """
    return links, f"o.unit = {unit} AND o.event IN ({events})", in_time


def values(definition: TallySpec, marks: Marks, parameters: Parameters) -> str:
    y, x = definition.y, definition.x
    # An arm can change who signs in, so history that a link brings would not predate the arm.
    own = ["o.unit = a.unit"] if _has_links(definition, marks) and not definition.is_ratio else []
    return f"{_measure(y, x, parameters)} AS y, {_measure(x, y, parameters, *own)} AS x"


def _measure(measure: Measure, other: Measure, parameters: Parameters, *extra: str) -> str:
    """One measure's aggregate, over joined rows that serve the other measure too."""
    conditions = [filter_condition("o.properties", item, parameters) for item in measure.filters]
    conditions += extra
    if measure.event != other.event:
        conditions.insert(0, f"o.event = {parameters.add(measure.event)}")
    if measure.start_us > other.start_us:
        conditions.insert(0, f"o.occurred_us - a.exposed_us >= {measure.start_us}")
    if measure.end_us < other.end_us:
        conditions.insert(0, f"o.occurred_us - a.exposed_us < {measure.end_us}")
    only = " AND ".join(conditions) or "o.id IS NOT NULL"
    return kind_of(measure).aggregate.format(only=f"FILTER (WHERE {only})")


def _closes(definition: TallySpec, marks: Marks) -> str:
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


def window(definition: TallySpec, marks: Marks) -> str:
    closes = _closes(definition, marks)
    cut_short = "".join(
        f" WHEN a.arm = {arm} AND {closes} > {retired_us} THEN {Window.CUT_SHORT:d}"
        for arm, retired_us in definition.retired_us
    )
    is_open = f"WHEN {closes} > {marks.now_us} THEN"
    paused = "".join(
        f" WHEN a.exposed_us > {after_us} AND a.exposed_us < {before_us} AND {closes} > {paused_us}"
        f" THEN CASE {is_open} {Window.OPEN_BUT_PAUSED:d} ELSE {Window.CUT_SHORT:d} END"
        for after_us, before_us, paused_us in definition.spoiled
    )
    return f"CASE{paused} {is_open} {Window.OPEN:d}{cut_short} ELSE {Window.CLOSED:d} END"


def _earlier_linked_assignment(definition: TallySpec, marks: Marks) -> str:
    return f"""
        SELECT 1 FROM {ALIASES} m CROSS JOIN {ASSIGNMENTS} b
        WHERE m.unit = a.unit AND m.id + 0 <= {marks.alias}
            AND b.experiment_id = {definition.experiment_id} AND b.unit = m.other
            AND b.id + 0 <= {marks.assignment} AND (b.exposed_us + 0, b.id) < (a.exposed_us, a.id)
    """


def segments(definition: TallySpec, parameters: Parameters) -> dict[str, str]:
    """For each split, a column name and SQL for the unit's segment number.

    Numbers run on from 1 through all splits: one for each listed value, then one for the rest.
    """
    codes, first = {}, 1
    for split in definition.splits:
        cases = "".join(
            f" WHEN {parameters.add(value)} THEN {number}"
            for number, value in enumerate(split.values, first)
        )
        other = first + len(split.values)
        booleans = not {"true", "false", "1", "0"}.isdisjoint(split.values)
        value = json_text("a.attributes", split.attribute, parameters, booleans=booleans)
        codes[f"segment{first}"] = f"CASE {value}{cases} ELSE {other} END"
        first = other + 1
    return codes
