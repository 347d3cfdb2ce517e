"""The routes that give a unit its arm."""

from typing import Annotated

from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from msgspec import Struct
from rest_framework.request import Request

from experiments.api.access import spend
from experiments.api.base import reply
from experiments.serving.assignments import AssignReply, AssignRequest, assign

from .base import BATCH, ServingView, now_us


class AssignBatch(Struct):
    requests: Annotated[list[AssignRequest], BATCH]


class AssignBatchReply(Struct):
    assignments: list[AssignReply]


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
