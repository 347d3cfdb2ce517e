"""Pages for people with no account. The token in the address is the only credential."""

from typing import Any

from django.core.signing import BadSignature
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.utils import timezone
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods, require_safe

from experiments.models.reports import Schedule, ShareLink
from experiments.reports import addresses
from experiments.reports.content import for_outsiders
from experiments.results.headlines import experiment_state, headline_for
from experiments.results.latest import current_results

HEADERS = {"Cache-Control": "no-store", "Referrer-Policy": "no-referrer", "X-Robots-Tag": "noindex"}


@require_safe
def shared_results(request: HttpRequest, token: str) -> HttpResponse:
    link = ShareLink.objects.filter(token=token).first()
    if link is None or not link.is_open(timezone.now()):
        text = "It has expired, was revoked, or is incomplete. Ask its sender for a new one."
        return _page(request, "public", "This link does not work", 404, text=text)
    experiment = link.experiment
    results = for_outsiders(current_results(experiment))
    headline = headline_for(experiment_state(experiment, results))
    context = {"link": link, "experiment": experiment, "results": results, "headline": headline}
    return _page(request, "shared", experiment.name, 200, **context)


@csrf_exempt  # a mail client's one-click POST (RFC 8058) has no cookie
@require_http_methods(["GET", "HEAD", "POST"])
def unsubscribe(request: HttpRequest, token: str) -> HttpResponse:
    """A GET changes nothing, since mail scanners follow every link."""
    try:
        address, topic = addresses.read_token(token)
    except BadSignature:
        text = "It may have been cut short. Use the whole link from your latest email."
        return _page(request, "public", "This link does not work", 404, text=text)
    if request.method == "POST":
        choice = request.POST.get("choice")
        if choice == "undo":
            addresses.subscribe_again(address, topic)
        else:
            addresses.unsubscribe(address, addresses.ALL if choice == "all" else topic)
    if addresses.unsubscribed([address], addresses.ALL):
        topic = addresses.ALL
    gone = bool(addresses.unsubscribed([address], topic))
    title = "Unsubscribed" if gone else "Subscribed" if request.method == "POST" else "Unsubscribe"
    return _page(
        request, "unsubscribe", title, address=address, topic=topic, what=_name(topic), gone=gone
    )


def _name(topic: str) -> str:
    if topic.isdecimal():
        schedule = Schedule.objects.filter(pk=int(topic)).first()
        return f"the report “{schedule}”" if schedule else "this report"
    return "alerts" if topic == addresses.ALERTS else "Manyarm's reports and alerts"


def _page(
    request: HttpRequest, template: str, title: str, status: int = 200, **context: Any
) -> HttpResponse:
    html = render_to_string(f"reports/{template}.html", {"title": title} | context, request)
    return HttpResponse(html, status=status, headers=HEADERS)
