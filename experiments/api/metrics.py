"""Routes for metrics."""

from typing import Annotated, Any

from django.http import HttpResponse
from django.utils import timezone
from drf_spectacular.utils import extend_schema
from msgspec import UNSET, Meta, UnsetType
from rest_framework.request import Request

from experiments.metrics import editing
from experiments.metrics.kinds import KINDS
from experiments.models import Metric
from experiments.results.before_launch.metric_previews import MetricPreview, preview_metric
from experiments.shapes import Input, Key, Name, Positive, Version, given

from .base import KeyedView, reply
from .listing import Filter, by_key, page, paged

MetricKind = Annotated[str, Meta(extra_json_schema={"enum": sorted(KINDS)})]
FILTERS = {"kind": Filter("kind", choices=KINDS), "event": Filter("event")}


class MetricFields(Input, kw_only=True):
    key: Key | UnsetType = UNSET
    name: Name | UnsetType = UNSET
    description: str | UnsetType = UNSET
    kind: MetricKind | UnsetType = UNSET
    event: str | UnsetType = UNSET
    filters: list[dict[str, Any]] | dict[str, Any] | UnsetType = UNSET
    window_hours: Positive | UnsetType = UNSET
    delay_hours: float | UnsetType = UNSET
    quantile: float | UnsetType | None = UNSET
    steps: list[str] | UnsetType = UNSET
    subtract_event: str | UnsetType = UNSET
    subtract_window_hours: Positive | UnsetType | None = UNSET
    higher_is_better: bool | UnsetType = UNSET
    cap_outliers: bool | UnsetType = UNSET
    numerator: Key | UnsetType | None = UNSET
    denominator: Key | UnsetType | None = UNSET


class MetricChanges(MetricFields, kw_only=True):
    version: Version | UnsetType = UNSET


class NewMetric(MetricFields, kw_only=True):
    key: Key
    name: Name
    kind: MetricKind


class MetricDetail(NewMetric, kw_only=True):
    version: int


def _detail(metric: Metric) -> dict[str, Any]:
    return editing.describe_metric(metric) | {"version": metric.version}


class MetricsView(KeyedView):
    @paged("list_metrics", MetricDetail, FILTERS)
    def get(self, request: Request) -> HttpResponse:
        rows = Metric.objects.select_related("numerator", "denominator")
        return page(request, rows, _detail, FILTERS)

    @extend_schema(operation_id="create_metric", request=NewMetric, responses={201: MetricDetail})
    def post(self, request: Request) -> HttpResponse:
        metric = editing.create_metric(given(self.read(NewMetric)), self.actor, timezone.now())
        return reply(_detail(metric), 201)


class MetricPreviewsView(KeyedView):
    @extend_schema(operation_id="preview_metric", request=MetricFields, responses=MetricPreview)
    def post(self, request: Request) -> HttpResponse:
        """The value that such a metric has on recent data. Nothing is saved."""
        metric = editing.unsaved_metric(given(self.read(MetricFields)))
        return reply(preview_metric(metric, timezone.now()))


class MetricView(KeyedView):
    @extend_schema(operation_id="get_metric", responses=MetricDetail)
    def get(self, request: Request, key: str) -> HttpResponse:
        return reply(_detail(by_key(Metric, key)))

    @extend_schema(operation_id="edit_metric", request=MetricChanges, responses=MetricDetail)
    def patch(self, request: Request, key: str) -> HttpResponse:
        """Once an experiment has measured a metric, only its name and description can change."""
        values = given(self.read(MetricChanges))
        version = values.pop("version", None)
        metric_id = by_key(Metric, key).pk
        metric = editing.edit_metric(metric_id, values, self.actor, timezone.now(), version=version)
        return reply(_detail(metric))

    @extend_schema(operation_id="delete_metric", responses={204: None})
    def delete(self, request: Request, key: str) -> HttpResponse:
        """Refused while an experiment or another metric uses it. Observations are kept."""
        editing.delete_metric(by_key(Metric, key), self.actor, timezone.now())
        return HttpResponse(status=204)
