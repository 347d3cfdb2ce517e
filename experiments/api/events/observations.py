"""The route that records observations."""

from typing import Annotated, Any

from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from msgspec import Meta, Struct
from rest_framework.exceptions import ParseError
from rest_framework.request import Request

from experiments.api.access import spend
from experiments.api.base import reply
from experiments.api.serving.base import BATCH, ServingView, now_us
from experiments.events import ingest
from experiments.events.ingest import ObservationItem, Receipt
from experiments.events.times import SenderClock


class Observations(Struct):
    observations: Annotated[list[ObservationItem], BATCH]
    sent_at: Annotated[
        str | float | None, Meta(description="The sender's clock now, to correct timestamps by.")
    ] = None


class UncheckedObservations(Observations):
    """Items are checked one at a time, so that a bad one is rejected alone."""

    observations: Annotated[list[Any], BATCH]


def sender_clock(sent_at: str | float | None, now: int) -> SenderClock:
    try:
        return SenderClock.of(sent_at, now)
    except ValueError as error:
        raise ParseError(str(error)) from None


class ObservationsView(ServingView):
    @extend_schema(operation_id="record", request=Observations, responses=Receipt)
    def post(self, request: Request) -> HttpResponse:
        """Record events. A bad one is rejected alone, and one whose id is known counts once."""
        now, body = now_us(), self.read(UncheckedObservations)
        spend(self.credential, len(body.observations))
        clock, public = sender_clock(body.sent_at, now), self.credential.scope == "client"
        return reply(ingest.record_observations(body.observations, now, clock, public=public))
