"""Routes for load balancers and monitors. Those that need no key name no experiment."""

from django.db import DatabaseError, InterfaceError
from django.http import HttpResponse
from django.urls import path
from django.utils import timezone
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from msgspec import Struct
from rest_framework.request import Request
from rest_framework.views import APIView

from experiments.api.base import KeyedView, reply
from experiments.models import Experiment
from experiments.results.cadence import overdue_updates


class Status(Struct):
    status: str


@extend_schema(tags=["monitoring"], responses={200: Status, 503: Status})
class HealthView(APIView):
    """200 when this process can serve."""

    def get(self, request: Request) -> HttpResponse:
        try:
            problem = self.problem()
        except (DatabaseError, InterfaceError):
            problem = "The database is unavailable."
        return reply(Status(problem or "ok"), 503 if problem else 200)

    def problem(self) -> str | None:
        Experiment.objects.exists()
        return None


class UpdatesHealthView(HealthView):
    """503 when an update is overdue, as when the scheduler or every worker is dead."""

    def problem(self) -> str | None:
        overdue = len(overdue_updates(timezone.now()))
        return f"Experiments with an overdue update: {overdue}." if overdue else None


class PrometheusView(KeyedView):
    scope = "server"

    @extend_schema(
        operation_id="prometheus",
        tags=["monitoring"],
        responses={(200, "text/plain"): OpenApiTypes.STR},
    )
    def get(self, request: Request) -> HttpResponse:
        """This host's requests and the installation's state, for Prometheus to scrape."""
        from .prometheus import exposition  # most processes never need it

        text = exposition(timezone.now())
        return HttpResponse(text, content_type="text/plain; version=0.0.4; charset=utf-8")


urlpatterns = [
    path("healthz", HealthView.as_view()),
    path("healthz/updates", UpdatesHealthView.as_view()),
    path("metrics", PrometheusView.as_view()),
]
