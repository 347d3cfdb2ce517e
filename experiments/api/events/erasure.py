"""The route that erases a unit."""

from typing import Annotated

from django.http import HttpResponse
from django.utils import timezone
from drf_spectacular.utils import extend_schema
from msgspec import Meta
from rest_framework.request import Request

from experiments.api.base import KeyedView, reply
from experiments.events import erasure
from experiments.serving.assignments import Id
from experiments.shapes import Input


class ErasureRequest(Input):
    unit: Id | int
    dry_run: Annotated[bool, Meta(description="True only says what would be erased.")] = False


class ErasuresView(KeyedView):
    """The id travels in the body, as proxies log paths."""

    @extend_schema(operation_id="erase", request=ErasureRequest, responses=erasure.Erasure)
    def post(self, request: Request) -> HttpResponse:
        """Erase a unit and every id that is linked to it."""
        body = self.read(ErasureRequest)
        if body.dry_run:
            return reply(erasure.survey(str(body.unit)))
        return reply(erasure.erase(str(body.unit), self.actor, timezone.now()))
