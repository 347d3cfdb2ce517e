"""Serving units their arms, and enrolling those that are new.

To enrol a unit is to store its assignment. The moment of that is its exposure.
"""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any

from django.db import OperationalError
from msgspec import Meta, Struct

from experiments.database import writer
from experiments.limits import MAX_ID_LENGTH
from manyarm_rules.evaluator import REASONS, Choice

from . import assignment_store, cache
from .assignment_store import LOOK_ONLY, AssignmentRow, Stored
from .cache import Served
from .inputs import clean_details, clean_id

# How many periods old a preview may be. Beyond it, weights could be picked from history.
PREVIEW_PERIODS = 48

Id = Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH)]
Reason = Annotated[str, Meta(extra_json_schema={"enum": sorted(REASONS)})]


class AssignRequest(Struct, gc=False):
    experiment: Id
    unit: Id | int
    attributes: dict[str, Any] | None = None
    enrol: Annotated[bool, Meta(description="False looks at the arm without enrolling.")] = True
    period: Annotated[int | None, Meta(description="A preview's period, when it is shown.")] = None

    def __post_init__(self) -> None:
        clean_id(self.experiment, "experiment")
        self.unit = clean_id(self.unit, "unit")
        self.attributes = clean_details(self.attributes, "attributes")


class AssignReply(Struct, gc=False):
    experiment: str
    arm: str | None
    payload: Any
    enrolled: bool
    reason: Reason
    period: int | None = None


def assign(requests: Sequence[AssignRequest], now_us: int) -> list[AssignReply]:
    """Replies in order. Every new assignment is committed before this returns."""
    find = cache.current().experiment
    replies: list[AssignReply] = []
    rows, waiting = [], []
    for request in requests:
        served = find(request.experiment)
        if served is None:
            reply = AssignReply(request.experiment, None, None, False, "unknown_experiment")
        elif choice := served.regardless(str(request.unit), request.attributes):
            reply = _reply(served, choice, None)
        else:
            reply, row = _as_newcomer(served, request, now_us)
            rows.append(row)
            waiting.append((len(replies), served))
        replies.append(reply)
    found = writer.submit(assignment_store.store_assignments, rows) if rows else []
    for (place, served), row, stored in zip(waiting, rows, found, strict=True):
        if stored is not None and (stored.arm != row.arm or stored.period != row.period):
            replies[place] = _as_returning(served, stored)
    return replies


def explain(experiment_key: str, unit: str, attributes: dict[str, Any] | None) -> AssignReply:
    """What the unit would be told now. Enrols no one; `REASONS` spells out the reason."""
    return assign([AssignRequest(experiment_key, unit, attributes, enrol=False)], 0)[0]


def _as_newcomer(
    served: Served, request: AssignRequest, now_us: int
) -> tuple[AssignReply, AssignmentRow]:
    """The reply for a unit that turns out to be new, and the row that finds out."""
    unit, period, pick = str(request.unit), served.period, served.pick_in_pool
    row = AssignmentRow(served.id, unit, period if pick else 0, LOOK_ONLY, period, now_us, None)
    if request.period and not pick and max(0, period - PREVIEW_PERIODS) <= request.period < period:
        row.period = request.period
        pick = partial(served.pick_in_period, request.period)
    choice = arm, reason = served.newcomer(unit, request.attributes, request.enrol, pick)
    if reason == "assigned":
        row.arm, row.attributes = arm.index, request.attributes
    return _reply(served, choice, row.period), row


def _as_returning(served: Served, stored: Stored) -> AssignReply:
    if stored.arm >= len(served.arms):
        raise OperationalError("Another host has just added this unit's arm.")
    return _reply(served, served.returning(served.arms[stored.arm]), stored.period)


def _reply(served: Served, choice: Choice, period: int | None) -> AssignReply:
    """The period is told only where its weights chose the arm."""
    arm, reason = choice
    enrolled = reason == "assigned"
    told = period if enrolled or reason == "preview" else None
    return AssignReply(served.key, arm.key, arm.payload, enrolled, reason, told)
