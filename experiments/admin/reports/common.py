"""What the report pages share: their routes, their frame, and reading a message."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from django.conf import settings
from django.contrib import admin
from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path
from django.utils.http import content_disposition_header

from experiments.admin.pages import guarded, render_page
from experiments.models.reports import Delivery
from experiments.reports import rendering
from experiments.reports.content import Content

Route = tuple[str, Callable[..., HttpResponse], str, str]  # path, view, name, permission's verb


def register(model: type[Model], routes: Sequence[Route]) -> None:
    """Give the model these pages, in place of the admin's stock ones."""

    @admin.register(model)
    class Pages(admin.ModelAdmin):
        def get_urls(self) -> list[URLPattern]:
            return [
                path(at, guarded(view, model, verb), name=name) for at, view, name, verb in routes
            ]


def render(request: HttpRequest, template: str, title: str, **context: Any) -> HttpResponse:
    context["no_mail_server"] = not settings.MANYARM_SENDS_EMAIL
    return render_page(request, f"reports/{template}.html", title, **context)


def history(**filters: Any) -> QuerySet[Delivery]:
    return Delivery.objects.filter(**filters).select_related("message").defer("message__content")


def read(
    request: HttpRequest, content: Content, template: str, title: str, **context: Any
) -> HttpResponse:
    """A page with the message in it or, with `?as=`, the message alone."""
    html = partial(rendering.as_html, content, whole=True)
    match request.GET.get("as"):
        case "html":
            return HttpResponse(html())
        case "text":
            return HttpResponse(rendering.as_text(content), "text/plain; charset=utf-8")
        case "csv":
            disposition = content_disposition_header(True, rendering.csv_name(content))
            headers = {"Content-Disposition": disposition}
            return HttpResponse(rendering.as_csv(content), "text/csv", headers=headers)
    return render(request, template, title, html=html(), subject=content.subject, **context)
