import re
from collections.abc import Callable
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.urls import path, re_path
from django.utils.module_loading import import_string
from django.views.decorators.csrf import csrf_exempt

from experiments.design import lifecycle

from . import metrics, reports, results, transfer
from .base import Error, reply
from .design import experiments, groups
from .events import erasure, observations, segment_protocol
from .serving import assignments, links, local_evaluation, ofrep

View = Callable[..., Any]

SERVING: dict[str, View] = {
    "/api/v1/assign": assignments.AssignView.as_view(),
    "/api/v1/assign/batch": assignments.AssignBatchView.as_view(),
    "/api/v1/observations": observations.ObservationsView.as_view(),
    "/api/v1/links": links.LinksView.as_view(),
    "/ofrep/v1/evaluate/flags": ofrep.FlagsView.as_view(),
    "/v1/batch": segment_protocol.SegmentView.as_view(),
}
_flag_view = ofrep.FlagView.as_view()
_flag_path = re.compile(r"/ofrep/v1/evaluate/flags/(?P<key>[\w-]+)", re.ASCII).fullmatch


def find_serving_view(path: str) -> tuple[View, dict[str, str]] | None:
    """The view and its arguments, for a route that needs none of Django's middleware."""
    if path in SERVING:
        return SERVING[path], {}
    match = _flag_path(path)
    return (_flag_view, match.groupdict()) if match else None


def _documentation(name: str, **options: str) -> View:
    """Imports drf-spectacular's views on first use, since they are slow to load."""
    return lambda request: import_string(f"drf_spectacular.views.{name}").as_view(**options)(
        request
    )


@csrf_exempt
def _no_route(request: HttpRequest) -> HttpResponse:
    return reply(Error("There is no such route. They have no trailing slash; see /api/docs."), 404)


_ONE = "api/v1/experiments/<slug:key>"
urlpatterns = [
    *(path(route[1:], view) for route, view in SERVING.items()),
    path("ofrep/v1/evaluate/flags/<str:key>", _flag_view),
    path("api/schema", _documentation("SpectacularJSONAPIView"), name="schema"),
    path("api/docs", _documentation("SpectacularSwaggerSplitView"), name="api_docs"),
    path("api/v1/metrics", metrics.MetricsView.as_view()),
    path("api/v1/metrics/<slug:key>", metrics.MetricView.as_view()),
    path("api/v1/groups", groups.GroupsView.as_view()),
    path("api/v1/experiments", experiments.ExperimentsView.as_view()),
    path(_ONE, experiments.ExperimentView.as_view()),
    *(
        path(f"{_ONE}/{step.replace('_', '')}", experiments.ActionView.as_view(step=step))
        for step in lifecycle.STEPS
    ),
    path(f"{_ONE}/stop", experiments.StopView.as_view()),
    path(f"{_ONE}/arms", experiments.ArmsView.as_view()),
    path(f"{_ONE}/retire", experiments.RetireView.as_view()),
    path(f"{_ONE}/results", results.ResultsView.as_view()),
    path(f"{_ONE}/updates", results.UpdatesView.as_view()),
    path(f"{_ONE}/history", results.HistoryView.as_view()),
    path(f"{_ONE}/dismiss", results.DismissView.as_view()),
    *local_evaluation.urlpatterns,
    *transfer.urlpatterns,
    *reports.urlpatterns,
    *erasure.urlpatterns,
    re_path(r"^(?:api|ofrep)/", _no_route),
]
