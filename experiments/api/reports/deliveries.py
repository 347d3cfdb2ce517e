"""Routes for the delivery history."""

from datetime import datetime
from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.utils import timezone
from drf_spectacular.utils import extend_schema
from msgspec import Struct
from rest_framework.request import Request

from experiments.api.base import KeyedView, reply
from experiments.api.listing import Filter, page, paged
from experiments.models.reports import Delivery
from experiments.reports import deliveries
from experiments.reports.content import Content, content_of

FILTERS = {"state": Filter("state", choices=Delivery.State.values)}


class DeliveryError(Struct):
    at: datetime
    text: str


class DeliveryDetail(Struct, omit_defaults=True):
    id: UUID
    kind: str
    subject: str
    schedule: int | None
    created_at: datetime
    via: str
    recipient: str
    state: str
    attempts: int
    sent_at: datetime | None
    errors: list[DeliveryError]
    content: Content | None = None


class Queued(Struct):
    deliveries: list[DeliveryDetail]


def _detail(delivery: Delivery, content: Content | None = None) -> DeliveryDetail:
    return DeliveryDetail(
        id=delivery.uuid,
        kind=delivery.message.kind,
        subject=delivery.message.subject,
        schedule=delivery.message.schedule_id,
        created_at=delivery.message.created_at,
        via=delivery.via,
        recipient=delivery.recipient,
        state=delivery.state,
        attempts=delivery.attempts,
        sent_at=delivery.sent_at,
        errors=delivery.errors,
        content=content,
    )


def queued(made: list[Delivery]) -> HttpResponse:
    return reply(Queued([_detail(delivery) for delivery in made]), 202)


class DeliveriesView(KeyedView):
    @paged("list_deliveries", DeliveryDetail, FILTERS)
    def get(self, request: Request) -> HttpResponse:
        """Oldest first, without their content."""
        rows = Delivery.objects.select_related("message").defer("message__content")
        return page(request, rows, _detail, FILTERS)


class DeliveryView(KeyedView):
    @extend_schema(operation_id="get_delivery", responses=DeliveryDetail)
    def get(self, request: Request, id: UUID) -> HttpResponse:
        delivery = get_object_or_404(Delivery, uuid=id)
        return reply(_detail(delivery, content_of(delivery.message)))


class RetryView(KeyedView):
    @extend_schema(operation_id="retry_delivery", request=None, responses={202: Queued})
    def post(self, request: Request, id: UUID) -> HttpResponse:
        """Send again, with the same id, one that failed or was not sent."""
        delivery = get_object_or_404(Delivery, uuid=id)
        deliveries.send_again(delivery, timezone.now())
        return queued([delivery])
