"""What new rows change in a pool, whose members have an assignment in every period."""

from .clauses import ASSIGNMENTS, OBSERVATIONS
from .dialects import Parameters
from .marks import Marks
from .queries import Query
from .specs import TallySpec


def unsettled_assignments(definition: TallySpec, old: Marks, new: Marks) -> Query:
    """The ids of those that may count differently at `new` than at `old`.

    A member's next exposure ends a window. So they are each member's assignments from the one that
    was in force when the old tally was taken or, if that is earlier, at its earliest new row.
    """
    parameters = Parameters()
    events = ", ".join(map(parameters.add, definition.events))
    own = f"experiment_id = {definition.experiment_id}"
    # `members` steps from one unit to the next in the index, and never reads their histories.
    sql = f"""
        WITH RECURSIVE members (unit) AS (
            SELECT MIN(unit) FROM {ASSIGNMENTS} WHERE {own}
            UNION ALL SELECT (SELECT MIN(unit) FROM {ASSIGNMENTS} WHERE {own} AND unit > m.unit)
            FROM members m WHERE m.unit IS NOT NULL
        ), changes (unit, time_us) AS (
            SELECT unit, CAST({old.closing_us} AS BIGINT) FROM members
            UNION ALL SELECT unit, exposed_us FROM {ASSIGNMENTS}
                WHERE id > {old.assignment} AND id <= {new.assignment}
                AND experiment_id + 0 = {definition.experiment_id}
            UNION ALL SELECT unit, occurred_us FROM {OBSERVATIONS}
                WHERE id > {old.observation} AND id <= {new.observation} AND event IN ({events})
            UNION ALL SELECT unit, occurred_us FROM {OBSERVATIONS} WHERE removal > {old.observation}
                AND removal <= {new.observation} AND event IN ({events})
        )
        SELECT a.id FROM (SELECT unit, MIN(time_us) AS time_us FROM changes GROUP BY unit) c
        CROSS JOIN {ASSIGNMENTS} a
        WHERE a.{own} AND a.unit = c.unit AND a.round >= COALESCE((
            SELECT b.round FROM {ASSIGNMENTS} b
            WHERE b.{own} AND b.unit = c.unit AND b.exposed_us + 0 < c.time_us
                AND b.id + 0 <= {old.assignment}
            ORDER BY b.round DESC LIMIT 1
        ), 0)
    """
    return sql, parameters
