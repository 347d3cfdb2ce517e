"""A form that is sent twice, by a second click or a reload, is acted on once.

Django masks the CSRF token afresh each time it draws a page, so two posts are the same only if
they came from one drawing of a page, with the same answers. A post has acted if its reply is a
redirect, or is marked by `acted`. Any other, such as a form with errors, may be sent again.
"""

import time
from collections.abc import Callable
from datetime import timedelta
from typing import TypeVar
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect
from django.utils import timezone
from django.utils.crypto import salted_hmac

from experiments.models import Submission

PAUSE_SECONDS = 0.1
MOST_PAUSES = 100
REPEATED = "That form had been sent already, so nothing was done a second time."
UNDER_WAY = "That form had been sent already, and is not finished. Check before you try again."
Response = TypeVar("Response", bound=HttpResponseBase)


def acted(response: Response, then: str) -> Response:
    """For a page that answers a post in place, as with a secret. A repeat goes to `then`."""
    response.led_to = then  # type: ignore[attr-defined]
    return response


def at_most_once(request: HttpRequest, view: Callable[[], HttpResponseBase]) -> HttpResponseBase:
    if request.method != "POST" or "csrfmiddlewaretoken" not in request.POST:
        return view()
    digest = _digest(request)
    for _ in range(MOST_PAUSES):
        submission, is_first = Submission.objects.get_or_create(
            digest=digest, defaults={"sent_at": timezone.now()}
        )
        if is_first:
            return _act(submission, view)
        if submission.led_to:
            return _turn_away(request, REPEATED, submission.led_to)
        time.sleep(PAUSE_SECONDS)  # a browser shows only the last reply, so wait for the first
    return _turn_away(request, UNDER_WAY, "admin:index")


def _digest(request: HttpRequest) -> str:
    """Keyed, since the answers may hold a secret or a unit's id."""
    files = [
        (file.name, file.size) for name in request.FILES for file in request.FILES.getlist(name)
    ]
    sent = repr((request.get_full_path(), sorted(request.POST.lists()), files))
    return salted_hmac("submission", sent, algorithm="sha256").hexdigest()


def _act(submission: Submission, view: Callable[[], HttpResponseBase]) -> HttpResponseBase:
    try:
        response = view()
        # The path alone is kept, as a query may name a unit that is later erased.
        submission.led_to = urlsplit(getattr(response, "led_to", response.get("Location", ""))).path
    finally:
        if submission.led_to:
            submission.save(update_fields=["led_to"])
        else:
            submission.delete()
    long_ago = timezone.now() - timedelta(seconds=settings.SESSION_COOKIE_AGE)
    Submission.objects.filter(sent_at__lt=long_ago).delete()
    return response


def _turn_away(request: HttpRequest, message: str, page: str) -> HttpResponse:
    if "HX-Request" in request.headers:
        return HttpResponse(status=204)  # leaves the first reply on the page
    messages.info(request, message)
    return redirect(page)
