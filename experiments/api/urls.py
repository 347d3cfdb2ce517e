import re
from collections.abc import Callable
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.urls import path, re_path
from django.utils.module_loading import import_string
from django.views.decorators.csrf import csrf_exempt

from experiments.design import lifecycle

from . import metrics, results, rulings, sources, transfer
from .base import Error, reply
from .design import experiments, groups
from .events import erasure, observations, segment_protocol
from .reports import channels, deliveries, public, schedules, sharing
from .serving import assignments, links, local_evaluation, ofrep

View = Callable[..., Any]

SERVING: dict[str, View] = {
    "/api/v1/assign": assignments.AssignView.as_view(),
    "/api/v1/assign/batch": assignments.AssignBatchView.as_view(),
    "/api/v1/observations": observations.ObservationsView.as_view(),
    "/api/v1/links": links.LinksView.as_view(),
    "/ofrep/v1/evaluate/flags": ofrep.FlagsView.as_view(),
    "/v1/batch": segment_protocol.SegmentView.as_view(),
    "/v1/import": segment_protocol.SegmentImportView.as_view(),  # Ruby's client
    "/v1/import/": segment_protocol.SegmentImportView.as_view(),  # Java's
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
    path("api/v1/metric-previews", metrics.MetricPreviewsView.as_view()),
    path("api/v1/metrics/<slug:key>", metrics.MetricView.as_view()),
    path("api/v1/groups", groups.GroupsView.as_view()),
    path("api/v1/groups/<slug:key>", groups.GroupView.as_view()),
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
    path(f"{_ONE}/suspects", rulings.SuspectsView.as_view()),
    path(f"{_ONE}/rulings", rulings.RulingsView.as_view()),
    path(f"{_ONE}/rulings/<int:id>", rulings.RulingView.as_view()),
    path(f"{_ONE}/dismiss", results.DismissView.as_view()),
    path("api/v1/links/undo", links.UndoLinkView.as_view()),
    path("api/v1/config", local_evaluation.ConfigView.as_view()),
    path("api/v1/exposures", local_evaluation.ExposuresView.as_view()),
    path(f"{_ONE}/export/<slug:kind>", transfer.ExportView.as_view()),
    path("api/v1/imports", transfer.ImportsView.as_view()),
    path("api/v1/imports/<int:number>", transfer.ImportView.as_view()),
    path("api/v1/imports/<int:number>/undo", transfer.UndoView.as_view()),
    path("api/v1/sources", sources.SourcesView.as_view()),
    path("api/v1/sources/<slug:key>", sources.SourceView.as_view()),
    path("api/v1/sources/<slug:key>/test", sources.TrialView.as_view()),
    path("api/v1/sources/<slug:key>/pulls", sources.PullsView.as_view()),
    path("api/v1/erasures", erasure.ErasuresView.as_view()),
    path("api/v1/schedules", schedules.SchedulesView.as_view()),
    path("api/v1/schedules/<int:id>", schedules.ScheduleView.as_view()),
    path("api/v1/schedules/<int:id>/preview", schedules.PreviewView.as_view()),
    path("api/v1/schedules/<int:id>/send", schedules.SendView.as_view()),
    path("api/v1/channels", channels.ChannelsView.as_view()),
    path("api/v1/channels/<int:id>", channels.ChannelView.as_view()),
    path("api/v1/channels/<int:id>/test", channels.ChannelTestView.as_view()),
    path("api/v1/channels/<int:id>/secret", channels.SecretView.as_view()),
    path("api/v1/deliveries", deliveries.DeliveriesView.as_view()),
    path("api/v1/deliveries/<uuid:id>", deliveries.DeliveryView.as_view()),
    path("api/v1/deliveries/<uuid:id>/retry", deliveries.RetryView.as_view()),
    path(f"{_ONE}/shares", sharing.SharesView.as_view()),
    path(f"{_ONE}/shares/<int:id>", sharing.ShareView.as_view()),
    path("shared/<slug:token>", public.shared_results, name="shared_results"),
    path("unsubscribe/<str:token>", public.unsubscribe, name="unsubscribe"),
    re_path(r"^(?:api|ofrep)/", _no_route),
]
