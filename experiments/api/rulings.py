"""Routes for values that look broken, and for people's rulings on them."""

from datetime import datetime
from typing import Annotated

import msgspec
from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.utils import timezone
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request

from experiments.edits import check_storable
from experiments.metrics.extremes import Extreme
from experiments.models import Experiment, Ruling
from experiments.results import rulings
from experiments.shapes import Input, Key, Note, Positive, given
from experiments.stats.aggregates.screening import Decision

from .base import KeyedView, reply
from .listing import by_key, page, paged

UNITS_LISTED = 1_000


class NewRuling(Input):
    metric: Key
    decision: Decision
    note: Annotated[Note, msgspec.Meta(min_length=1)]
    limit: Positive | None = None


class RulingDetail(msgspec.Struct):
    id: int
    metric: str
    decision: Decision
    limit: float
    note: str
    actor: str
    made_at: datetime


class SuspectUnits(msgspec.Struct):
    units: list[Extreme]


def _detail(ruling: Ruling) -> dict:
    fields = {name: getattr(ruling, name) for name in RulingDetail.__struct_fields__}
    return fields | {"metric": ruling.metric.key}


class SuspectsView(KeyedView):
    @extend_schema(operation_id="list_suspect_units", responses=SuspectUnits)
    def get(self, request: Request, key: str) -> HttpResponse:
        """The units behind the `broken_values` problem: each metric's largest thousand."""
        units = rulings.suspect_units(by_key(Experiment, key), UNITS_LISTED, timezone.now())
        return reply(SuspectUnits(units))


class RulingsView(KeyedView):
    @paged("list_rulings", RulingDetail)
    def get(self, request: Request, key: str) -> HttpResponse:
        """The rulings in force, oldest first."""
        return page(request, by_key(Experiment, key).rulings.select_related("metric"), _detail)

    @extend_schema(operation_id="rule_on_values", request=NewRuling, responses={201: RulingDetail})
    def post(self, request: Request, key: str) -> HttpResponse:
        """Leave a metric's extreme values out, or confirm them. Later ones are covered too."""
        pk, body, now = by_key(Experiment, key).pk, self.read(NewRuling), timezone.now()
        check_storable(given(body))
        ruling = rulings.rule_on_values(
            pk, body.metric, body.decision, body.limit, body.note, self.actor, now
        )
        return reply(_detail(ruling), 201)


class RulingView(KeyedView):
    @extend_schema(operation_id="undo_ruling", responses={204: None})
    def delete(self, request: Request, key: str, id: int) -> HttpResponse:
        """Undo a ruling. The history keeps both steps."""
        experiment = by_key(Experiment, key)
        ruling = get_object_or_404(experiment.rulings, pk=id)
        rulings.undo_ruling(experiment.pk, ruling.pk, self.actor, timezone.now())
        return HttpResponse(status=204)
