"""Which arm a unit gets, and why."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from django.db import OperationalError
from msgspec import Meta, Struct

from experiments.limits import MAX_ID_LENGTH
from experiments.rules import choose_arm

from . import catalog, enrolments, writer
from .catalog import Served
from .enrolments import LOOK_ONLY, Enrolment, Stored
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


class AssignRequest(Struct):
    experiment: Id
    unit: Id | int
    attributes: dict[str, Any] | None = None
    enrol: Annotated[bool, Meta(description="False looks at the arm without enrolling.")] = True
    period: Annotated[int | None, Meta(description="A preview's period, when it is shown.")] = None

    def __post_init__(self) -> None:
        clean_id(self.experiment, "experiment")
        self.unit = clean_id(self.unit, "unit")
        self.attributes = clean_details(self.attributes, "attributes")


class AssignReply(Struct):
    experiment: str
    arm: str | None
    payload: Any
    enrolled: bool
    reason: Reason
    period: int | None = None


def assign(requests: Sequence[AssignRequest], now_us: int) -> list[AssignReply]:
    """Replies in order. Every new enrolment is committed before this returns."""
    known = catalog.current()
    replies: list[Any] = [None] * len(requests)
    rows, waiting = [], []
    for place, request in enumerate(requests):
        served, unit = known.experiment(request.experiment), str(request.unit)
        if served is None:
            replies[place] = AssignReply(
                request.experiment, None, None, False, "unknown_experiment"
            )
        elif served.status in ("running", "closed") and unit not in served.testers:
            refusal, arm, period = _offer(served, unit, request)
            enrolling = request.enrol and not refusal
            rows.append(
                Enrolment(
                    served.id,
                    unit,
                    period if served.pool else 0,
                    arm if enrolling else LOOK_ONLY,
                    period,
                    now_us,
                    request.attributes if enrolling else None,
                )
            )
            waiting.append((place, served, refusal, arm, period))
        else:
            replies[place] = _without_enrolment(served, unit, request.attributes)
    found = writer.submit(enrolments.store, rows) if rows else []
    for (place, served, refusal, arm, period), stored in zip(waiting, found, strict=True):
        if stored is not None:
            replies[place] = _enrolled(served, stored)
        elif refusal:
            replies[place] = _reply(served, 0, refusal)
        else:
            replies[place] = _reply(served, arm, "preview", period)
    return replies


def explain(experiment_key: str, unit: str, attributes: dict[str, Any] | None) -> AssignReply:
    """What the unit would be told now. Enrols no one; `REASONS` spells out the reason."""
    return assign([AssignRequest(experiment_key, unit, attributes, enrol=False)], 0)[0]


def _offer(served: Served, unit: str, request: AssignRequest) -> tuple[Any, int, int]:
    """For a unit that turns out to be new: why it may not enter, or its arm and period."""
    period = served.period
    if served.status == "closed":
        return "closed", 0, period
    if refusal := served.gate.refusal(unit, request.attributes):
        return refusal, 0, period
    if served.pool is not None:
        return None if unit in served.pool else "not_a_member", served.pool.get(unit, 0), period
    if request.period and max(0, period - PREVIEW_PERIODS) <= request.period < period:
        return None, choose_arm(served.salt, unit, served.edges_of(request.period)), request.period
    return None, choose_arm(served.salt, unit, served.edges), period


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
