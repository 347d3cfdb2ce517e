"""Which arm a unit gets, and why."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, cast

from django.db import OperationalError
from msgspec import Meta, Struct

from experiments.database import writer
from experiments.limits import MAX_ID_LENGTH
from manyarm_rules import choose_arm

from . import assignment_store, cache
from .assignment_store import LOOK_ONLY, AssignmentRow, Stored
from .cache import Served
from .inputs import clean_details, clean_id

Reason = Literal[
    "assigned",
    "preview",
    "tester",
    "concluded",
    "arm_retired",
    "draft",
    "paused",
    "closed",
    "not_targeted",
    "outside_traffic",
    "other_experiment",
    "not_a_member",
    "unknown_experiment",
]
REASONS: dict[str, str] = {
    "assigned": "The unit is enrolled, and keeps this arm.",
    "preview": "The unit is not enrolled yet. It would get this arm now.",
    "tester": "The unit is a tester: it is forced into this arm and left out of results.",
    "concluded": "The experiment has concluded, and everyone gets the chosen arm.",
    "arm_retired": "The unit's arm was retired, so it gets the control.",
    "draft": "The experiment has not started.",
    "paused": "The experiment is paused, so everyone gets the control.",
    "closed": "Enrolment closed before this unit arrived.",
    "not_targeted": "The unit's attributes do not match the targeting.",
    "outside_traffic": "The unit falls outside the experiment's share of traffic.",
    "other_experiment": "The unit falls outside this experiment's slice of its exclusion group.",
    "not_a_member": "The unit is not a member of this pool.",
    "unknown_experiment": "No experiment has this key.",
}
# How many periods old a preview may be. Beyond it, weights could be picked from history.
PREVIEW_PERIODS = 48

Id = Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH)]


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
    """Replies in order. Every new enrolment is committed before this returns."""
    find = cache.current().experiment
    replies: list[AssignReply] = []
    rows, waiting = [], []
    for request in requests:
        served = find(request.experiment)
        if served is None:
            reply = AssignReply(request.experiment, None, None, False, "unknown_experiment")
        elif served.status in ("running", "closed") and request.unit not in served.testers:
            reply, row = _offer(served, request, now_us)
            rows.append(row)
            waiting.append((len(replies), served))
        else:
            reply = _without_enrolment(served, str(request.unit), request.attributes)
        replies.append(reply)
    found = writer.submit(assignment_store.store_assignments, rows) if rows else []
    for (place, served), row, stored in zip(waiting, rows, found, strict=True):
        if stored is not None and (stored.arm != row.arm or stored.period != row.period):
            replies[place] = _enrolled(served, stored)
    return replies


def explain(experiment_key: str, unit: str, attributes: dict[str, Any] | None) -> AssignReply:
    """What the unit would be told now. Enrols no one; `REASONS` spells out the reason."""
    return assign([AssignRequest(experiment_key, unit, attributes, enrol=False)], 0)[0]


def _offer(
    served: Served, request: AssignRequest, now_us: int
) -> tuple[AssignReply, AssignmentRow]:
    """The reply for a unit that turns out to be new, and the row that finds out."""
    unit, period, pool = str(request.unit), served.period, served.pool
    row = AssignmentRow(served.id, unit, period if pool else 0, LOOK_ONLY, period, now_us, None)
    if served.status == "closed":
        return _reply(served, 0, "closed"), row
    if refusal := served.gate.refusal(unit, request.attributes):
        return _reply(served, 0, cast(Reason, refusal)), row
    if pool:
        if unit not in pool:
            return _reply(served, 0, "not_a_member"), row
        arm = pool[unit]
    elif request.period and max(0, period - PREVIEW_PERIODS) <= request.period < period:
        row.period = request.period
        arm = choose_arm(served.salt, unit, served.edges_of(row.period))
    else:
        arm = choose_arm(served.salt, unit, served.edges)
    if served.arms[arm].retired:  # previewed before it was retired
        return _reply(served, 0, "arm_retired"), row
    if not request.enrol:
        return _reply(served, arm, "preview", row.period), row
    row.arm, row.attributes = arm, request.attributes
    return _reply(served, arm, "assigned", row.period), row


def _without_enrolment(served: Served, unit: str, attributes: dict[str, Any] | None) -> AssignReply:
    if unit in served.testers and served.status != "concluded":
        return _reply(served, served.testers[unit], "tester")
    if served.status != "concluded":
        return _reply(served, 0, "draft" if served.status == "draft" else "paused")
    if not served.gate.targets(attributes):
        return _reply(served, 0, "not_targeted")
    return _reply(served, served.chosen, "concluded")


def _enrolled(served: Served, stored: Stored) -> AssignReply:
    if stored.arm >= len(served.arms):
        raise OperationalError("Another host has just added this unit's arm.")
    if served.arms[stored.arm].retired:
        return _reply(served, 0, "arm_retired")
    return _reply(served, stored.arm, "assigned", stored.period)


def _reply(served: Served, index: int, reason: Reason, period: int | None = None) -> AssignReply:
    arm = served.arms[index]
    return AssignReply(served.key, arm.key, arm.payload, reason == "assigned", reason, period)
