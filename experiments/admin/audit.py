"""Who changed what, in one experiment or in everything."""

import json
from typing import Any

from django import forms
from django.contrib import admin
from django.core.paginator import Paginator
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path

from experiments.models import Activity

from .pages import VIEW, find_experiment, guarded, render_page, require

PAGE_SIZE = 40


class Filters(forms.Form):
    q = forms.CharField(required=False, max_length=200)
    updates = forms.BooleanField(required=False)


@admin.register(Activity)
class ActivityAdmin(admin.ModelAdmin):
    """One list, and no way to add to it, change it or delete from it."""

    def get_urls(self) -> list[URLPattern]:
        view = guarded(show_all_history, Activity, "view")
        return [path("", view, name="experiments_activity_changelist")]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False


def show_history(request: HttpRequest, pk: int) -> HttpResponse:
    require(request, VIEW)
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
    filters = Filters(request.GET)
    filters.is_valid()
    if not filters.cleaned_data.get("updates"):
        activities = activities.exclude(kind="updated")
    for word in filters.cleaned_data.get("q", "").split():
        activities = activities.filter(
            Q(text__icontains=word) | Q(actor__icontains=word) | Q(experiment__name__icontains=word)
        )
    page = Paginator(activities, PAGE_SIZE).get_page(request.GET.get("page"))
    entries = [
        (activity, [_change(name, *values) for name, values in activity.changes.items()])
        for activity in page
    ]
    return {"filters": filters, "page": page, "entries": entries}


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
