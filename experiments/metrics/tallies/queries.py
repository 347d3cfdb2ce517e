"""The queries that give units their outcomes, for SQLite and PostgreSQL alike."""

from collections.abc import Sequence

from django.db import connection

from experiments.durations import DAY_US
from experiments.metrics.kinds import kind_of

from . import clauses
from .clauses import ASSIGNMENTS, LINKED_IDS, OBSERVATIONS
from .contexts import context_column
from .dialects import Parameters
from .marks import Marks
from .specs import TallySpec

Query = tuple[str, Parameters]


def outcomes(
    definition: TallySpec, marks: Marks, *, after_us: int | None = None, ids: Sequence[int] = ()
) -> Query:
    """Rows of (period, day, arm, window, context, one segment a split..., y, x, their units).

    Covers every unit, or those exposed after `after_us`, or the assignments in `ids`. All are
    listed with y and x of zero, which needs no join; those with other values are listed again.
    A kind with details has a last column, which is NULL in the first listing.
    """
    parameters = Parameters()
    chosen = clauses.chosen_assignments(definition, marks, parameters, after_us, ids)
    repeats, units = clauses.without_repeats(definition, marks, chosen)
    segments = clauses.segments(definition, parameters)
    keys = ", ".join(["period", "local_day", "arm", "state", "context", *segments])
    context = context_column(definition.codings, parameters)
    columns = f"""
        a.period, (a.exposed_us + {definition.utc_offset_us}) / {DAY_US} AS local_day, a.arm,
        {clauses.window(definition, marks)} AS state,
        {"a.account_id" if definition.by_account else context} AS context
    """ + "".join(f", {code} AS {name}" for name, code in segments.items())
    # The limit keeps SQLite from merging the two selects, and then reading attributes twice.
    everyone = f"""
        SELECT {keys}, 0, 0, COUNT(*){", NULL" if definition.details else ""} FROM (
            SELECT {columns} FROM {ASSIGNMENTS} a WHERE {units} AND a.exposed_us <= {marks.now_us}
            {f"LIMIT {marks.assignment}" if segments or definition.codings else ""}
        ) units GROUP BY {keys}
    """

    links, own_events, in_time = clauses.observations(definition, marks, parameters)
    # SQLite groups without sorting when the order is that of the index that finds the units.
    order = "a.id"
    if connection.vendor == "sqlite" and after_us is not None:
        order = "a.exposed_us, a.id"
    elif connection.vendor == "sqlite" and not ids:
        order = "a.unit, a.round"
        # This needs the indexes alone, and spares reading the rows of units without events.
        units += f" AND EXISTS (SELECT 1 FROM {OBSERVATIONS} o WHERE {own_events})"
    # Sums seldom repeat, so grouping them would save nothing.
    grouped = not (kind_of(definition.y).needs_value or kind_of(definition.x).needs_value)
    figures, responded = "COUNT(*)" if grouped else "1", "y <> 0 OR x <> 0"
    if definition.details:
        grouped, figures, responded = False, "1, listed", f"{responded} OR listed <> ''"
    responders = f"""
        SELECT {keys}, y, x, {figures} FROM (
            SELECT {columns}, {clauses.values(definition, marks, parameters)}
            FROM {ASSIGNMENTS} a {links} CROSS JOIN {OBSERVATIONS} o
            WHERE {units} AND {own_events} AND {in_time}
            GROUP BY {order} HAVING a.exposed_us <= {marks.now_us}
        ) units WHERE {responded} {f"GROUP BY {keys}, y, x" if grouped else ""}
    """
    return f"{repeats} {everyone} UNION ALL {responders}", parameters


def unit_outcomes(definition: TallySpec, marks: Marks) -> Query:
    """One row a unit: (unit, exposed_us, period, arm, window, y, x) and, for details, a list."""
    parameters = Parameters()
    links, own_events, in_time = clauses.observations(definition, marks, parameters)
    chosen = clauses.chosen_assignments(definition, marks, parameters)
    repeats, units = clauses.without_repeats(definition, marks, chosen)
    sql = f"""
        {repeats}
        SELECT a.unit, a.exposed_us, a.period, a.arm, {clauses.window(definition, marks)},
            {clauses.values(definition, marks, parameters)}
        FROM {ASSIGNMENTS} a {links} LEFT JOIN {OBSERVATIONS} o ON {own_events} AND {in_time}
        WHERE {units} AND a.exposed_us <= {marks.now_us}
        GROUP BY a.exposed_us, a.id
    """
    return sql, parameters


def changed_assignments(definition: TallySpec, old: Marks, new: Marks) -> Query:
    """The ids of assignments whose window had closed by `old`, but which newer rows bear on."""
    parameters = Parameters()
    closed_us = old.closing_us - definition.span_us
    events = ", ".join(map(parameters.add, definition.events))
    units = f"""
        SELECT unit FROM {ASSIGNMENTS} WHERE id > {old.assignment} AND id <= {new.assignment}
            AND experiment_id + 0 = {definition.experiment_id} AND exposed_us + 0 <= {closed_us}
        UNION SELECT unit FROM {OBSERVATIONS} WHERE id > {old.observation}
            AND id <= {new.observation} AND occurred_us < {old.now_us} AND event IN ({events})
        UNION SELECT unit FROM {OBSERVATIONS} WHERE removal > {old.observation}
            AND removal <= {new.observation} AND event IN ({events})
        UNION SELECT unit FROM {LINKED_IDS} WHERE id > {old.alias} AND id <= {new.alias}
    """
    sql = f"""
        SELECT DISTINCT a.id FROM (
            SELECT DISTINCT COALESCE(p.person, named.unit) AS unit FROM ({units}) named
            LEFT JOIN {LINKED_IDS} p ON p.unit = named.unit
        ) changed
        LEFT JOIN {LINKED_IDS} l ON l.person = changed.unit
        CROSS JOIN {ASSIGNMENTS} a
        WHERE a.experiment_id = {definition.experiment_id}
            AND a.unit = COALESCE(l.unit, changed.unit)
            AND {clauses.latest_exposure(definition)} <= {closed_us}
            AND a.period >= {definition.first_period}
    """
    return sql, parameters
