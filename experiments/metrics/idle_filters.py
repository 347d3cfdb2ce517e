"""Finding a filter that lets nothing through, which is most often a misspelt name or value."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from django.db import connection

from experiments.models import Metric, Observation
from manyarm_rules.conditions import OPERATORS, conditions_in

from .events import events_of
from .tallies.dialects import Parameters
from .tallies.filters import filter_conditions

SAMPLE, NAMES_SHOWN = 200, 8


@dataclass(frozen=True)
class IdleFilter:
    text: str
    sampled: int
    is_absent: bool  # No sampled observation has the property at all, so it is not just rare.


def find_idle_filter(metric: Metric, among_newest: int | None = None) -> IdleFilter | None:
    """Why one of its events arrives but never passes, if so. `among_newest` bounds the search."""
    if not metric.filters:
        return None
    ids = Observation.objects.order_by("-id").values_list("id", flat=True)
    after_id = (ids[among_newest:].first() or 0) if among_newest else 0
    found = (_why_idle(metric, event, after_id) for event in events_of(metric))
    return next(filter(None, found), None)


def _why_idle(metric: Metric, event: str, after_id: int) -> IdleFilter | None:
    if _any_passes(event, metric.filters, after_id):
        return None
    arrived = Observation.objects.filter(event=event, id__gt=after_id).order_by("-id")
    sample = list(arrived.values_list("id", "properties")[:SAMPLE])
    if not sample:
        return None
    after_id = min(row_id for row_id, _ in sample) - 1
    opening = f"“{event}” arrives, but none passes the filters of {metric}"
    idle = (part for part in metric.filters if not _any_passes(event, [part], after_id))
    if (culprit := next(idle, None)) is None:
        text = f"{opening}. Each filter is met, but never all at once."
        return IdleFilter(text, len(sample), is_absent=False)

    conditions = list(conditions_in({"conditions": [culprit]}))
    is_set = [{"attribute": one["attribute"], "operator": "is_set"} for one in conditions]
    is_absent = not _any_passes(event, [{"match": "any", "conditions": is_set}], after_id)
    name, operator = conditions[0]["attribute"], OPERATORS[conditions[0]["operator"]]
    if is_absent:
        names = sorted({name for _, properties in sample for name in properties or ()})
        text = f"{opening}: it has no “{name}”. {_what_arrives(name, names)}"
    else:
        text = (
            f"{opening}: none meets the condition “{name} {operator} …”. Unless that is truly "
            "rare, check its value. Text must match exactly, capitals included."
        )
    return IdleFilter(text, len(sample), is_absent)


def _what_arrives(wanted: str, names: list[str]) -> str:
    if not names:
        return "It comes with no properties: pass them to track."
    folded = {name.casefold(): name for name in names}
    close = get_close_matches(wanted.casefold(), folded, n=1, cutoff=0.7)
    if close and folded[close[0]] != wanted:
        return f"Did you mean “{folded[close[0]]}”?"
    return f"Its properties include {', '.join(f'“{name}”' for name in names[:NAMES_SHOWN])}."


def _any_passes(event: str, filters: Sequence[Mapping[str, Any]], after_id: int) -> bool:
    """Reading from the newest back, it stops at once for a filter that works."""
    parameters = Parameters()
    sql = f"""
        SELECT 1 FROM {Observation._meta.db_table} o
        WHERE o.id > {after_id} AND o.event = {parameters.add(event)} AND o.removal IS NULL
            AND {" AND ".join(filter_conditions(filters, parameters))}
        ORDER BY o.id DESC LIMIT 1"""
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters)
        return cursor.fetchone() is not None
