"""Who changed what, in one experiment or in everything."""

import json
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse

from experiments.audit import Kind
from experiments.models import Activity

from .lists import page_of, search, search_text
from .pages import find_experiment, render_page
from .unit_ids import FIELDS_OF_IDS, HIDDEN, sees_ids

PAGE_SIZE = 40


def show_history(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    experiment = None if pk is None else find_experiment(pk)
    activities = Activity.objects.prefetch_related("experiment")
    if experiment:
        activities = experiment.activities.all()
    with_updates = forms.BooleanField(required=False).clean(request.GET.get("updates"))
    if not with_updates:
        activities = activities.exclude(kind=Kind.UPDATED)
    found = search(request, activities, ["text", "actor", "experiment__name"])
    page = page_of(request, found, PAGE_SIZE)
    hidden = () if sees_ids(request) else FIELDS_OF_IDS
    entries = [
        (
            activity,
            [_change(name, values, name in hidden) for name, values in activity.changes.items()],
        )
        for activity in page
    ]
    return render_page(
        request,
        "audit/history.html",
        "History",
        experiment=experiment,
        tab="history",
        query=search_text(request),
        with_updates=with_updates,
        page=page,
        entries=entries,
    )


def _change(name: str, values: list[Any], is_hidden: bool) -> tuple[str, str, str]:
    """Of a list that was not just reordered, only the items that left it and that joined it."""
    old, new = map(_lines, values)
    if set(old) != set(new):
        kept = set(old) & set(new)
        old, new = ([line for line in lines if line not in kept] for lines in (old, new))
    if is_hidden:
        old, new = [HIDDEN] * len(old), [HIDDEN] * len(new)
    return name.replace("_", " "), "\n".join(old), "\n".join(new)


def _lines(value: Any) -> list[str]:
    items = value if isinstance(value, list) else [value]
    return [
        item if isinstance(item, str) else json.dumps(item, ensure_ascii=False)
        for item in items
        if item is not None
    ]
