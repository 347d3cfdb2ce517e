"""Who changed what, in one experiment or in everything."""

import json
from typing import Any

from django import forms
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse

from experiments.audit import Kind
from experiments.models import Activity

from .lists import page_of, search, search_text
from .pages import find_experiment, render_page

PAGE_SIZE = 40


def show_history(request: HttpRequest, pk: int) -> HttpResponse:
    experiment = find_experiment(pk)
    context = _listing(request, experiment.activities.all())
    template = "audit/experiment_history.html"
    return render_page(
        request, template, "History", experiment=experiment, tab="history", **context
    )


def show_all_history(request: HttpRequest) -> HttpResponse:
    context = _listing(request, Activity.objects.prefetch_related("experiment"))
    return render_page(request, "audit/history.html", "History", **context)


def _listing(request: HttpRequest, activities: QuerySet[Activity]) -> dict[str, Any]:
    with_updates = forms.BooleanField(required=False).clean(request.GET.get("updates"))
    if not with_updates:
        activities = activities.exclude(kind=Kind.UPDATED)
    found = search(request, activities, ["text", "actor", "experiment__name"])
    page = page_of(request, found, PAGE_SIZE)
    entries = [
        (activity, [_change(name, *values) for name, values in activity.changes.items()])
        for activity in page
    ]
    query = search_text(request)
    return {"query": query, "with_updates": with_updates, "page": page, "entries": entries}


def _change(name: str, before: Any, after: Any) -> tuple[str, str, str]:
    """Of a list that was not just reordered, only the items that left it and that joined it."""
    old, new = _lines(before), _lines(after)
    if set(old) != set(new):
        kept = set(old) & set(new)
        old, new = ([line for line in lines if line not in kept] for lines in (old, new))
    return name.replace("_", " "), "\n".join(old), "\n".join(new)


def _lines(value: Any) -> list[str]:
    items = value if isinstance(value, list) else [value]
    return [
        item if isinstance(item, str) else json.dumps(item, ensure_ascii=False)
        for item in items
        if item is not None
    ]
