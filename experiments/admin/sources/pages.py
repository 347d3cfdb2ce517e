"""Listing, writing, testing and pulling sources."""

from typing import Any
from urllib.parse import urlencode

from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_POST

from experiments.admin.forms.refusals import errors_shown_on
from experiments.admin.lists import Section, confirm_and_delete
from experiments.admin.pages import actor_and_time, posted, render_page
from experiments.metrics.events import events_of
from experiments.models import Metric
from experiments.models.sources import Source
from experiments.transfer.sources import editing, findings, jobs
from experiments.wording import listed

from .form import SourceForm
from .starters import STARTERS

SOURCES = Section("Sources", "admin:experiments_source_changelist")
SOURCE_PAGE = "admin:source"
SHOWN_PULLS, SHOWN_EVENTS = 10, 20


def list_sources(request: HttpRequest) -> HttpResponse:
    return render_page(
        request,
        "sources/sources.html",
        SOURCES.title,
        sources=Source.objects.select_related("last_pull__source", "experiment"),
        has_connections=bool(settings.MANYARM_CONNECTIONS),
    )


def show_source(request: HttpRequest, pk: int) -> HttpResponse:
    """A POST tests the query."""
    source, now = get_object_or_404(Source, pk=pk), timezone.now()
    pulls = list(source.pulls.all()[:SHOWN_PULLS])
    last = next((pull for pull in pulls if pull.pk == source.last_pull_id), None)
    is_pulling = bool(last and last.is_alive)
    is_waiting = not is_pulling and jobs.is_requested(source, now)
    return render_page(
        request,
        "sources/source.html",
        source.key,
        section=SOURCES,
        source=source,
        last=last,
        pulls=pulls,
        is_pulling=is_pulling,
        is_waiting=is_waiting,
        events=_events_and_metrics(source),
        overlaps=[] if is_pulling else findings.stored_overlaps(source),
        trial=_try(source) if request.method == "POST" else None,
    )


def _try(source: Source) -> findings.Trial:
    from experiments.transfer.sources.trial import try_source  # it loads Polars and SQLAlchemy

    return try_source(source, timezone.now())


def _events_and_metrics(source: Source) -> list[dict[str, Any]]:
    events = source.events[:SHOWN_EVENTS]
    metrics = list(Metric.objects.exclude(event=""))
    return [
        {
            "name": event,
            "metrics": [metric for metric in metrics if event in events_of(metric)],
            "add_url": f"{reverse('admin:experiments_metric_add')}?{urlencode({'event': event})}",
        }
        for event in events
    ]


def edit_source(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    source = Source() if pk is None else get_object_or_404(Source, pk=pk)
    chosen = request.GET.get("start", "orders")
    starter = STARTERS.get(chosen) if pk is None else None
    form = SourceForm(posted(request), source, starter._asdict() if starter else {})
    trial = None
    if form.is_valid():
        with errors_shown_on(form):
            if "test" in request.POST:
                trial = _try(editing.draft_source(form.definition()))
            else:
                return redirect(SOURCE_PAGE, _save(request, pk, form).pk)
    return render_page(
        request,
        "sources/edit.html",
        "New source" if pk is None else f"Edit {source}",
        section=SOURCES,
        form=form,
        source=source,
        trial=trial,
        starters=STARTERS,
        chosen=chosen,
        has_connections=bool(settings.MANYARM_CONNECTIONS),
    )


def _save(request: HttpRequest, pk: int | None, form: SourceForm) -> Source:
    actor, now = actor_and_time(request)
    if pk is None:
        source = editing.create_source(form.definition(), actor, now)
    else:
        source = editing.edit_source(pk, form.definition(), actor, now, seen=form.seen)
    messages.success(request, f"Saved {source}.")
    return source


@require_POST
def pull_source(request: HttpRequest, pk: int) -> HttpResponse:
    source = get_object_or_404(Source, pk=pk)
    if reason := jobs.why_not_pulled(source):
        messages.warning(request, reason)
        return redirect(SOURCE_PAGE, pk)
    if "all" in request.POST:
        editing.read_again(source.pk)
    jobs.request_pull(source, timezone.now())
    return redirect(SOURCE_PAGE, pk)


def delete_source(request: HttpRequest, pk: int) -> HttpResponse:
    source = get_object_or_404(Source, pk=pk)
    effect = "The rows that it has pulled stay. To remove them too, undo them under Imports."
    if readers := findings.live_experiments(source, set(source.events)):
        names = listed(experiment.name for experiment in readers)
        effect += (
            f" These experiments will no longer wait for it: {names}. "
            "Unless its rows now come another way, they will count every new unit as a zero."
        )
    return confirm_and_delete(request, SOURCES, source, editing.delete_source, effect)
