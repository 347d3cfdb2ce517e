"""Routes for what an experiment has found, and how it got there."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Annotated, Any

import msgspec
from django.http import HttpResponse
from django.utils import timezone
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request

from experiments.design import lifecycle
from experiments.edits import check_storable
from experiments.models import Experiment
from experiments.results import health
from experiments.results.headlines import Headline, experiment_state, headline_for
from experiments.results.latest import current_results
from experiments.shapes import Input, Name, Note, given
from experiments.stats.results import Results
from experiments.stats.summary.findings import mark_findings

from .base import KeyedView, reply
from .listing import by_key, page, paged


@dataclass(frozen=True, kw_only=True)
class LatestResults(Results):
    """`verdict` and `weight` are the latest update's. `headline` and `weights_now` are current."""

    headline: Headline
    weights_now: dict[str, float] | None


class Update(msgspec.Struct):
    taken_at: datetime
    verdict: str
    verdict_text: str
    reason: str
    units: int
    seed: int
    old_weights: list[float]
    new_weights: list[float]
    chance_best: list[float]


class Change(msgspec.Struct):
    at: datetime
    actor: str
    kind: str
    text: str
    changes: dict[str, Any]


class HealthDismissal(Input):
    check: Name
    note: Annotated[Note, msgspec.Meta(min_length=1)]


def _as(shape: type) -> Any:
    return lambda row: msgspec.convert(row, shape, from_attributes=True)


def _weights_now(experiment: Experiment) -> dict[str, float] | None:
    """Each arm's share of new units at this moment, or None before the start and after the end."""
    if experiment.status not in Experiment.LIVE or experiment.period is None:
        return None
    arms = experiment.listed_arms()
    if experiment.status != Experiment.Status.RUNNING:
        return {arm.key: float(arm is arms[0]) for arm in arms}
    return {arm.key: experiment.period.weights[arm.index] for arm in arms}


class ResultsView(KeyedView):
    @extend_schema(operation_id="get_results", responses=LatestResults)
    def get(self, request: Request, key: str) -> HttpResponse:
        """The results as of the latest update."""
        experiment = by_key(Experiment, key)
        results = current_results(experiment)
        results = replace(results, secondary=mark_findings(results.secondary))
        headline = headline_for(experiment_state(experiment, results))
        if experiment.status in (Experiment.Status.PAUSED, Experiment.Status.CLOSED):
            results = replace(results, days_remaining=None)  # no traffic to forecast from
        return reply(
            LatestResults(**vars(results), headline=headline, weights_now=_weights_now(experiment))
        )


class UpdatesView(KeyedView):
    @paged("list_updates", Update)
    def get(self, request: Request, key: str) -> HttpResponse:
        """Each update's decision, oldest first. Lists follow the order of the arms."""
        snapshots = by_key(Experiment, key).snapshots.only("experiment", *Update.__struct_fields__)
        return page(request, snapshots, _as(Update))

    @extend_schema(operation_id="request_update", request=None, responses={202: None})
    def post(self, request: Request, key: str) -> HttpResponse:
        """Update now, in the background."""
        lifecycle.request_update(by_key(Experiment, key).pk, timezone.now(), self.actor)
        return HttpResponse(status=202)


class HistoryView(KeyedView):
    @paged("list_changes", Change)
    def get(self, request: Request, key: str) -> HttpResponse:
        """Who changed what, oldest first."""
        return page(request, by_key(Experiment, key).activities.all(), _as(Change))


class DismissView(KeyedView):
    @extend_schema(operation_id="dismiss_problem", request=HealthDismissal, responses={204: None})
    def post(self, request: Request, key: str) -> HttpResponse:
        """Go on in spite of a health problem. The note is kept on record."""
        experiment, body = by_key(Experiment, key), self.read(HealthDismissal)
        check_storable(given(body))
        health.dismiss(experiment, body.check, body.note, self.actor, timezone.now())
        return HttpResponse(status=204)
