"""The rules of counting, as pieces of SQL.

`a` is a unit's assignment and `o` its observations. "+ 0" keeps a column from being used to
pick an index, where that index would be the wrong one.

A time that was given to the second, the minute or the day stands for all of that span. An
observation is an outcome if it may lie in the window, and history only if it surely came before.
"""

from collections.abc import Callable, Sequence
from functools import partial

from experiments.durations import COARSEST_US, DAY_US, SECOND_US
from experiments.metrics.kinds import kind_of
from experiments.models import Assignment, LinkedId, Observation
from experiments.stats.aggregates.moments import Window

from .dialects import Parameters, code_of_label, hashed, listing
from .filters import filter_conditions
from .marks import Marks
from .specs import Measure, TallySpec

ASSIGNMENTS = Assignment._meta.db_table
OBSERVATIONS = Observation._meta.db_table
LINKED_IDS = LinkedId._meta.db_table
# The last moment at which an observation may have happened.
LATEST = "o.occurred_us + COALESCE(o.precision_us - 1, 0)"
ORDERS_TO_MATCH = 100  # the latest before a refund, which bounds the cost of a very busy unit


def chosen_assignments(
    definition: TallySpec,
    marks: Marks,
    parameters: Parameters,
    after_us: int | None = None,
    ids: Sequence[int] = (),
) -> str:
    """The assignments that were asked for, but for testers'. Repeats are still among them."""
    conditions = [f"a.id + 0 <= {marks.assignment}"]
    if ids:
        conditions.append(f"a.id IN ({', '.join(map(str, ids))})")
    else:
        conditions.append(f"a.experiment_id = {definition.experiment_id}")
    if definition.first_period > 1:
        conditions.append(f"a.period >= {definition.first_period}")
    if after_us is not None:
        conditions.append(f"a.exposed_us > {after_us - definition.exposure_precision_us}")
        if definition.exposure_precision_us:
            conditions.append(f"{latest_exposure(definition)} > {after_us}")
    if definition.testers:
        conditions.append(f"a.unit NOT IN ({', '.join(map(parameters.add, definition.testers))})")
    return " AND ".join(conditions)


def without_repeats(definition: TallySpec, marks: Marks, chosen: str) -> tuple[str, str]:
    """A WITH clause, and the condition for the chosen assignments that are their person's first.

    The later ones are few but slow to find, so a query lists them once for all its parts.
    """
    if not _has_links(definition, marks):
        return "", chosen
    repeats = f"""
        WITH repeats AS (
            SELECT a.id FROM {ASSIGNMENTS} a
            WHERE {chosen} AND ({_earlier_linked_assignment(definition, marks)}) IS NOT NULL
        )"""
    return repeats, f"{chosen} AND a.id NOT IN ({hashed('SELECT id FROM repeats')})"


def latest_exposure(definition: TallySpec) -> str:
    """The moment that the end of a unit's window is reckoned from."""
    if definition.exposure_precision_us:
        return f"(a.exposed_us + COALESCE(a.precision_us - {SECOND_US}, 0))"
    return "a.exposed_us + 0"


def _has_links(definition: TallySpec, marks: Marks) -> bool:
    return bool(marks.alias) and not definition.pool


def _in_force(linked_id: str, marks: Marks) -> str:
    return f"{linked_id}.id + 0 <= {marks.alias} AND {linked_id}.until + 0 > {marks.alias}"


def observations(
    definition: TallySpec, marks: Marks, parameters: Parameters
) -> tuple[str, str, str]:
    """The join to linked ids, and the conditions on whose and when an observation is."""
    y, x = definition.y, definition.x
    links, unit = "", "a.unit"
    if _has_links(definition, marks):
        links = f"""
            LEFT JOIN {LINKED_IDS} p ON p.unit = a.unit AND {_in_force("p", marks)}
            LEFT JOIN {LINKED_IDS} l ON l.person = p.person AND {_in_force("l", marks)}"""
        unit = "COALESCE(l.unit, a.unit)"
    events = ", ".join(map(parameters.add, definition.events))
    earliest_us = min(y.start_us, x.start_us) - (0 if definition.has_history else COARSEST_US)
    in_time = f"""
        o.occurred_us >= {_history_anchor(definition)} + {earliest_us}
        AND o.occurred_us < {latest_exposure(definition)} + {definition.span_us}
        AND o.occurred_us + 0 <= {marks.now_us} AND o.id + 0 <= {marks.observation}
        AND (o.removal IS NULL OR o.removal + 0 > {marks.observation})
        AND (o.experiment_id IS NULL OR o.experiment_id = {definition.experiment_id})
    """
    if definition.pool:
        # One that may belong to either of two exposures counts once, for the later.
        in_time += f"AND ({LATEST} >= {_next_exposure(marks, 'n.exposed_us')}) IS NOT TRUE"
    return links, f"o.unit = {unit} AND o.event IN ({events})", in_time


def values(definition: TallySpec, marks: Marks, parameters: Parameters) -> str:
    """The columns y and x and, if the metric's kind has details, `listed`."""
    y, x = definition.y, definition.x
    in_window = partial(_in_window, definition)

    def terms_of_outcome(measure: Measure) -> dict[str, str]:
        share = _share_refunded(definition, measure, marks, parameters)
        return _terms(definition, measure, parameters, in_window) | {"share": share}

    of_y = terms_of_outcome(y)
    columns = [f"{kind_of(y).aggregate.format_map(of_y)} AS y"]
    if definition.is_ratio:
        columns.append(f"{kind_of(x).aggregate.format_map(terms_of_outcome(x))} AS x")
    elif definition.has_history:
        # An arm can change who signs in, so history that a link brings would not predate the arm.
        in_history = partial(_in_history, definition, own_id=_has_links(definition, marks))
        # History only has to go with the outcome, so its refunds need no matching.
        of_x = _terms(definition, x, parameters, in_history) | {"share": "1"}
        columns.append(f"{kind_of(x).aggregate.format_map(of_x)} AS x")
    else:
        columns.append("0 AS x")
    if details := definition.details:
        listed = f"{listing(details.listed)} {details.among}".format_map(of_y)
        columns.append(f"COALESCE({listed}, '') AS listed")
    return ", ".join(columns)


def _share_refunded(
    definition: TallySpec, measure: Measure, marks: Marks, parameters: Parameters
) -> str:
    """The share of the refund `o` that is for orders in the window, and not for others.

    It is split among the earlier orders of the same amount or, failing those, among all by value.
    """
    if not measure.subtracted:
        return "0"
    links, own_events, in_time = observations(definition, marks, parameters)
    reach_us = measure.subtracted.end_us - measure.start_us
    conditions = [
        f"o.event = {parameters.add(measure.event)} AND o.value > 0",
        f"o.occurred_us >= refund.at_us - {reach_us} AND o.occurred_us <= refund.at_us",
        own_events,
        in_time,
        *filter_conditions(measure.filters, parameters),
    ]
    return f"""(
        SELECT COALESCE(AVG(counts) FILTER (WHERE is_alike), SUM(counts * value) / SUM(value), 0)
        FROM (
            SELECT o.value, o.value = refund.amount AS is_alike,
                CASE WHEN {_in_window(definition, measure)} THEN 1.0 ELSE 0.0 END AS counts
            FROM (SELECT ABS(o.value) AS amount, {LATEST} AS at_us) refund
            {links} CROSS JOIN {OBSERVATIONS} o WHERE {" AND ".join(conditions)}
            ORDER BY o.occurred_us DESC, o.value LIMIT {ORDERS_TO_MATCH}
        ) orders
    )"""


def _in_window(definition: TallySpec, measure: Measure) -> str:
    begun = f"{LATEST} - a.exposed_us >= {measure.start_us}"
    if measure.end_us == definition.span_us:  # no later row is joined
        return begun
    return f"{begun} AND o.occurred_us + 0 < {latest_exposure(definition)} + {measure.end_us}"


def _history_anchor(definition: TallySpec) -> str:
    """The moment that history is reckoned back from. No exposure is before it."""
    if definition.has_history and definition.history_ends_us:
        ends = definition.history_ends_us
        return f"(CASE WHEN a.exposed_us < {ends} THEN a.exposed_us ELSE {ends} END)"
    return "a.exposed_us"


def _in_history(definition: TallySpec, measure: Measure, *, own_id: bool) -> str:
    before = f"{LATEST} - {_history_anchor(definition)} < {measure.end_us}"
    return f"{before} AND o.unit = a.unit" if own_id else before


def _terms(
    definition: TallySpec,
    measure: Measure,
    parameters: Parameters,
    in_time: Callable[[Measure], str],
) -> dict[str, str]:
    """What a kind's SQL may name. The joined rows serve both measures, so each picks its own."""
    filters = filter_conditions(measure.filters, parameters)

    def among(span: Measure, events: Sequence[str]) -> str:
        conditions = [in_time(span)]
        if sorted(events) != definition.events:
            conditions.append(f"o.event IN ({', '.join(map(parameters.add, events))})")
        return f"FILTER (WHERE {' AND '.join(conditions + filters)})"

    # The middle of a date that was given with no time is that date in any time zone.
    middle = "o.occurred_us + COALESCE(o.precision_us, 0) / 2"
    terms = {
        "only": among(measure, [measure.event]),
        "day": f"({middle} + {definition.utc_offset_us}) / {DAY_US}",
        "latest": LATEST,
    }
    if measure.subtracted:
        terms["subtracted"] = among(measure.subtracted, [measure.subtracted.event])
    if measure.steps:
        numbers = (f"WHEN {parameters.add(one)} THEN {n}" for n, one in enumerate(measure.steps))
        terms["step"] = f"CASE o.event {' '.join(numbers)} END"
        terms["any_step"] = among(measure, measure.steps)
    return terms


def _closes(definition: TallySpec, marks: Marks) -> str:
    """When a unit's window closes. A pool member's next exposure ends it early."""
    span_us = definition.span_us
    if definition.settled_us is not None:
        span_us = min(span_us, definition.settled_us)
    full = f"{latest_exposure(definition)} + {span_us}"
    if not definition.pool:
        return full
    sooner = _next_exposure(marks, f"CASE WHEN n.exposed_us < {full} THEN n.exposed_us END")
    return f"COALESCE({sooner}, {full})"


def _next_exposure(marks: Marks, figure: str) -> str:
    return f"""(
        SELECT {figure} FROM {ASSIGNMENTS} n
        WHERE n.experiment_id = a.experiment_id AND n.unit = a.unit AND n.round > a.round
            AND n.id + 0 <= {marks.assignment}
        ORDER BY n.round LIMIT 1
    )"""


def window(definition: TallySpec, marks: Marks) -> str:
    closes = _closes(definition, marks)
    cut_short = "".join(
        f" WHEN a.arm = {arm} AND {closes} > {retired_us} THEN {Window.CUT_SHORT:d}"
        for arm, retired_us in definition.retired_us
    )
    is_open = f"WHEN {closes} > {marks.closing_us} THEN"
    paused = "".join(
        f" WHEN a.exposed_us > {after_us} AND a.exposed_us < {before_us} AND {closes} > {paused_us}"
        f" THEN CASE {is_open} {Window.OPEN_BUT_PAUSED:d} ELSE {Window.CUT_SHORT:d} END"
        for after_us, before_us, paused_us in definition.spoiled
    )
    awaited = ""
    if marks.closing_us < marks.now_us:
        awaited = f" WHEN a.exposed_us > {marks.closing_us} THEN {Window.AWAITED:d}"
    rest = f"{is_open} {Window.OPEN:d}{cut_short} ELSE {Window.CLOSED:d}"
    return f"CASE{awaited}{paused} {rest} END"


def _earlier_linked_assignment(definition: TallySpec, marks: Marks) -> str:
    """Scalar subqueries: with stale statistics, PostgreSQL would loop over joins in cubic time."""
    person = f"SELECT person FROM {LINKED_IDS} q WHERE q.unit = a.unit AND {_in_force('q', marks)}"
    rival = "b.round = 0"
    if definition.hold_us:  # their first draw within its window, whatever its round
        since = f"a.exposed_us - {definition.hold_us}"
        rival = f"b.exposed_us + 0 > {since} AND (b.exposed_us + 0, b.id) < (a.exposed_us, a.id)"
    return f"""
        SELECT 1 FROM {LINKED_IDS} m
        WHERE m.person = ({person}) AND {_in_force("m", marks)} AND m.unit <> a.unit AND (
            SELECT (b.exposed_us, b.id) < (a.exposed_us, a.id) FROM {ASSIGNMENTS} b
            WHERE b.experiment_id = {definition.experiment_id} AND b.unit = m.unit
                AND {rival} AND b.id + 0 <= {marks.assignment} LIMIT 1
        ) LIMIT 1
    """


def segments(definition: TallySpec, parameters: Parameters) -> dict[str, str]:
    """For each split, a column name and SQL for the unit's segment number.

    Numbers run on from 1 through all splits: one for each listed value, then one for the rest.
    """
    codes, first = {}, 1
    for split in definition.splits:
        numbers = {value: number for number, value in enumerate(split.values, first)}
        other = first + len(split.values)
        codes[f"segment{first}"] = code_of_label(
            "a.attributes", split.attribute, numbers, other, parameters
        )
        first = other + 1
    return codes
