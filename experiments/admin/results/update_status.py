"""Whether updates are keeping up: under way, failing or overdue."""

from datetime import datetime, timedelta
from typing import Any

from django.db.models import Exists, OuterRef, QuerySet
from django.http import HttpRequest, HttpResponse

from experiments.jobs import runs
from experiments.models import Experiment, Run
from experiments.results import cadence

SLOW_TO_START = timedelta(minutes=10)


def failures() -> QuerySet[Run]:
    """Updates that went wrong, with no good one since. The latest comes last."""
    behind = cadence.not_updated_since(OuterRef("due_at")).filter(pk=OuterRef("subject"))
    unfinished = Run.objects.filter(state__in=[*Run.OPEN, Run.State.FAILED], job=runs.UPDATE)
    return unfinished.exclude(error="").filter(Exists(behind)).order_by("due_at")


def describe_updates(experiment: Experiment, now: datetime) -> dict[str, Any]:
    pending = _pending(experiment.pk).first()
    live = experiment.status in Experiment.LIVE
    overdue = live and cadence.overdue_updates(now).get(experiment.pk)
    if pending and pending.attempts == 0 and now - pending.due_at > SLOW_TO_START:
        overdue = pending.due_at
    return {
        "pending": pending,
        "failure": failures().filter(subject=experiment.pk).last(),
        "overdue": overdue,
        "next": live and cadence.next_update_due(experiment, now),
    }


def poll(request: HttpRequest, pk: int) -> HttpResponse:
    """Tells htmx to reload the results once the update has ended, well or badly."""
    return HttpResponse(status=204, headers={} if _pending(pk).exists() else {"HX-Refresh": "true"})


def _pending(experiment_id: int) -> QuerySet[Run]:
    return Run.objects.filter(job=runs.UPDATE, subject=experiment_id, state__in=Run.OPEN, error="")
