"""Serving units their arms, and enrolling those that are new.

To enrol a unit is to store its assignment. The moment of that is its exposure.
"""

from collections.abc import Sequence
from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct, UnsetType

from experiments.database import writer
from experiments.limits import MAX_ID_LENGTH
from manyarm_rules.evaluator import REASONS, Choice
from manyarm_rules.tickets import Ticket

from . import cache
from .accounts import settle_accounts
from .assignment_store import unpack
from .cache import Served
from .enrolling import Ask, settle, settle_draws
from .inputs import clean_details, clean_id, clean_unit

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
        self.unit = clean_unit(self.unit, "unit")
        self.attributes = clean_details(self.attributes, "attributes")


class AssignReply(Struct, gc=False):
    experiment: str
    arm: str | None
    payload: Any
    enrolled: bool
    reason: Reason
    period: int | None = None
    ticket: Annotated[str, Meta(description="Always on: for an SDK to store.")] | UnsetType = UNSET


def assign(requests: Sequence[AssignRequest], now_us: int) -> list[AssignReply]:
    """Replies in order. Every new assignment is committed before this returns."""
    known = cache.current()
    find = known.experiment
    replies: list[Any] = []
    asks: dict[int, Ask] = {}  # by place
    draws: dict[int, Ask] = {}
    colleagues: dict[int, Ask] = {}
    for request in requests:
        served, unit, reply = find(request.experiment), str(request.unit), None
        if served is None:
            reply = AssignReply(request.experiment, None, None, False, "unknown_experiment")
        elif choice := served.regardless(unit, request.attributes):
            reply = _reply(served, choice, None)
        else:
            key = served.id, unit, served.period if served.pick_in_pool else 0
            ask = Ask(served, key, request.attributes, request.enrol, request.period, now_us, known)
            group = draws if served.hold_us else colleagues if served.randomise_by else asks
            group[len(replies)] = ask
        replies.append(reply)
    for settling, group in ((settle, asks), (settle_draws, draws), (settle_accounts, colleagues)):
        if group:
            outcomes = writer.submit(settling, list(group.values()))
            for (place, ask), outcome in zip(group.items(), outcomes, strict=True):
                replies[place] = _answer(ask, outcome)
    return replies


def explain(experiment_key: str, unit: str, attributes: dict[str, Any] | None) -> AssignReply:
    """What the unit would be told now. Enrols no one; `REASONS` spells out the reason."""
    return assign([AssignRequest(experiment_key, unit, attributes, enrol=False)], 0)[0]


def _answer(ask: Ask, outcome: int | Choice) -> AssignReply:
    if isinstance(outcome, int):
        reply = _as_returning(ask, outcome)
    else:
        reply = _reply(ask.served, outcome, ask.period)
    if ask.served.hold_us and reply.enrolled:
        until_us = ask.now_us + ask.served.hold_us
        reply.ticket = str(Ticket(ask.key[2], reply.period or 0, until_us, reply.arm or ""))
    return reply


def _as_returning(ask: Ask, found: int) -> AssignReply:
    served, stored = ask.served, unpack(found)
    arm = served.arm_at(stored.arm)
    return _reply(served, served.returning(arm, ask.attributes), stored.period)


def _reply(served: Served, choice: Choice, period: int | None) -> AssignReply:
    """The period is told only where its weights chose the arm."""
    arm, reason = choice
    enrolled = reason == "assigned"
    told = period if enrolled or reason == "preview" else None
    return AssignReply(served.key, arm.key, arm.payload, enrolled, reason, told)
