"""The routes that a public client key may call: assign, record, link."""

import time
from typing import Annotated, Any

from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from msgspec import Meta, Struct
from rest_framework.exceptions import ParseError
from rest_framework.request import Request

from experiments.limits import MAX_BATCH
from experiments.services import links, observations, writer
from experiments.services.assignments import AssignReply, AssignRequest, Id, assign
from experiments.services.inputs import clean_id, clock_error
from experiments.services.observations import ObservationItem, Receipt

from .access import spend
from .base import KeyedView, reply

BATCH = Meta(max_length=MAX_BATCH)


class AssignBatch(Struct):
    requests: Annotated[list[AssignRequest], BATCH]


class AssignBatchReply(Struct):
    assignments: list[AssignReply]


class Observations(Struct):
    observations: Annotated[list[ObservationItem], BATCH]
    sent_at: Annotated[
        str | float | None, Meta(description="The sender's clock now, to correct timestamps by.")
    ] = None


class UncheckedObservations(Observations):
    """Items are checked one at a time, so that a bad one is rejected alone."""

    observations: Annotated[list[Any], BATCH]


class Link(Struct):
    anonymous: Id | int
    unit: Id | int

    def __post_init__(self) -> None:
        self.anonymous = clean_id(self.anonymous, "anonymous")
        self.unit = clean_id(self.unit, "unit")


class LinkReply(Struct):
    created: bool


def now_us() -> int:
    return time.time_ns() // 1000


def sender_clock_error(sent_at: str | float | None, now: int) -> int:
    try:
        return clock_error(sent_at, now)
    except ValueError as error:
        raise ParseError(str(error)) from None


@extend_schema(tags=["serving"])
class ServingView(KeyedView):
    """These query only through `services.writer`, as they run outside Django's request cycle."""

    scope = "client"


class AssignView(ServingView):
    @extend_schema(operation_id="assign", request=AssignRequest, responses=AssignReply)
    def post(self, request: Request) -> HttpResponse:
        """A unit's arm. A first request enrols the unit, which then keeps its arm."""
        spend(self.credential, 1)
        return reply(assign([self.read(AssignRequest)], now_us())[0])


class AssignBatchView(ServingView):
    @extend_schema(operation_id="assign_batch", request=AssignBatch, responses=AssignBatchReply)
    def post(self, request: Request) -> HttpResponse:
        """Many assignments at once, in order."""
        requests = self.read(AssignBatch).requests
        spend(self.credential, len(requests))
        return reply(AssignBatchReply(assign(requests, now_us())))


class ObservationsView(ServingView):
    @extend_schema(operation_id="record", request=Observations, responses=Receipt)
    def post(self, request: Request) -> HttpResponse:
        """Record events. A bad one is rejected alone, and one whose id is known counts once."""
        now, body = now_us(), self.read(UncheckedObservations)
        spend(self.credential, len(body.observations))
        error = sender_clock_error(body.sent_at, now)
        return reply(observations.record(body.observations, now, error))


class LinksView(ServingView):
    @extend_schema(operation_id="link", request=Link, responses=LinkReply)
    def post(self, request: Request) -> HttpResponse:
        """Count and serve an anonymous id and a signed-in one as a single unit."""
        spend(self.credential, 1)
        body = self.read(Link)
        created = writer.call(lambda: links.link(str(body.anonymous), str(body.unit)))
        return reply(LinkReply(created))
