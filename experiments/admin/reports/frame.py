"""What the report pages share: their frame, past deliveries, and showing a message."""

from functools import partial
from typing import Any

from django.conf import settings
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.http import content_disposition_header

from experiments.admin.pages import render_page
from experiments.models.reports import Delivery
from experiments.reports import rendering
from experiments.reports.content import Content


def render_report_page(
    request: HttpRequest, template: str, title: str, **context: Any
) -> HttpResponse:
    context["no_mail_server"] = not settings.MANYARM_SENDS_EMAIL
    return render_page(request, template, title, **context)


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
    context |= {"html": html(), "subject": content.subject}
    return render_report_page(request, template, title, **context)
