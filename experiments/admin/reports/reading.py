"""What the report pages share: past deliveries, and showing a message."""

from functools import partial
from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.http import content_disposition_header

from experiments.admin.pages import render_page
from experiments.models.reports import Delivery
from experiments.reports import rendering
from experiments.reports.content import Content


def find_deliveries(**filters: Any) -> QuerySet[Delivery]:
    return Delivery.objects.filter(**filters).select_related("message").defer("message__content")


def show_message(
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
    return render_page(request, template, title, html=html(), subject=content.subject, **context)
