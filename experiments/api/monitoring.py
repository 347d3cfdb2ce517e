"""Routes for load balancers and monitors. They need no key, so they name no experiment."""

from django.db import DatabaseError, InterfaceError
from django.http import HttpResponse
from django.utils import timezone
from drf_spectacular.utils import extend_schema
from msgspec import Struct
from rest_framework.request import Request
from rest_framework.views import APIView

from experiments.models import Experiment
from experiments.services.schedule import overdue_updates

from .base import reply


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
