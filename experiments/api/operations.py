"""Routes for operators: Prometheus metrics, and erasing a unit."""

from typing import Annotated

from django.http import HttpResponse
from django.urls import path
from django.utils import timezone
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from msgspec import Meta
from rest_framework.request import Request

from experiments.services import erasure
from experiments.services.assignments import Id

from .base import KeyedView, reply
from .shapes import Input


class PrometheusView(KeyedView):
    scope = "server"

    @extend_schema(
        operation_id="prometheus",
        tags=["monitoring"],
        responses={(200, "text/plain"): OpenApiTypes.STR},
    )
    def get(self, request: Request) -> HttpResponse:
        """This host's requests and the installation's state, for Prometheus to scrape."""
        from experiments.services.prometheus import exposition  # most processes never need it

        text = exposition(timezone.now())
        return HttpResponse(text, content_type="text/plain; version=0.0.4; charset=utf-8")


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


urlpatterns = [
    path("metrics", PrometheusView.as_view()),
    path("api/v1/erasures", ErasuresView.as_view()),
]
