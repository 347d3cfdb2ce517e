"""Lists: searching and paging one, and the pages that lead back to it."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from django.contrib import messages
from django.core.paginator import Page, Paginator
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from experiments.errors import Refused

from .pages import actor_and_time, render_page
from .searching import holding, search_terms


class Section(NamedTuple):
    """A list, as the breadcrumbs and Cancel buttons of the pages under it know it."""

    title: str
    route: str

    @property
    def url(self) -> str:
        return reverse(self.route)


def search_text(request: HttpRequest) -> str:
    return request.GET.get("q", "").replace("\0", "").strip()[:254]


def search(request: HttpRequest, rows: QuerySet[Any], fields: Sequence[str]) -> QuerySet[Any]:
    for term in search_terms(search_text(request)):
        rows = rows.filter(holding(term, fields))
    return rows


def page_of(request: HttpRequest, rows: QuerySet[Any] | Sequence[Any], size: int = 50) -> Page:
    return Paginator(rows, size).get_page(request.GET.get("page"))


def render_list(
    request: HttpRequest, section: Section, template: str, rows: QuerySet[Any], *searched: str
) -> HttpResponse:
    page, query = page_of(request, search(request, rows, searched)), search_text(request)
    return render_page(request, template, section.title, section=section, rows=page, query=query)


def confirm(
    request: HttpRequest, question: str, consequence: str, verb: str, **context: Any
) -> HttpResponse:
    """Asks before a deletion, or any step that cannot be undone. The yes is a POST to this page."""
    return render_page(
        request, "forms/confirm.html", question, consequence=consequence, verb=verb, **context
    )


def confirm_and_delete(
    request: HttpRequest,
    section: Section,
    item: Any,
    delete: Callable[[Any, str, datetime], None],
    effect: str = "It goes for good. No experiment loses any data.",
    refusal: str | None = None,
) -> HttpResponse:
    if request.method == "POST":
        try:
            delete(item, *actor_and_time(request))
            return finish_in(request, section, f"Deleted {item}.")
        except Refused as error:
            refusal = str(error)
    return confirm(request, f"Delete {item}?", effect, "Delete", section=section, refusal=refusal)


def finish_in(request: HttpRequest, section: Section, message: str) -> HttpResponse:
    messages.success(request, message)
    return redirect(section.url)
