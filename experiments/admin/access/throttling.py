"""How many wrong passwords django-axes allows: a few for a name, and more for an address.

Behind a proxy everyone shares an address, so a stranger could use up its allowance and lock the
whole company out. A browser in which a person has logged in is therefore spared that limit.
"""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from axes.helpers import get_client_ip_address
from axes.models import AccessAttempt
from django.conf import settings
from django.db.models import Sum
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.crypto import constant_time_compare, salted_hmac

from experiments.admin.pages import render_page

NAME_LIMIT = 5
ADDRESS_LIMIT = 30
COOKIE = "manyarm_browser"
COOKIE_AGE = timedelta(days=365)


def failure_limit(request: HttpRequest, credentials: Mapping[str, Any] | None) -> int:
    """For this name from this address. At zero, not even the right password is tried."""
    name = (credentials or {}).get("username") or ""
    if constant_time_compare(request.COOKIES.get(COOKIE, ""), _mark(name)):
        return NAME_LIMIT
    recent = AccessAttempt.objects.filter(
        ip_address=get_client_ip_address(request),
        attempt_time__gte=timezone.now() - settings.AXES_COOLOFF_TIME,
    )
    failures = recent.aggregate(total=Sum("failures_since_start", default=0))["total"]
    return NAME_LIMIT if failures < ADDRESS_LIMIT else 0


def remember_browser(response: HttpResponse, name: str) -> None:
    secure = settings.SESSION_COOKIE_SECURE
    response.set_cookie(
        COOKIE, _mark(name), COOKIE_AGE, secure=secure, httponly=True, samesite="Lax"
    )


def locked_out(request: HttpRequest, *attempt: Any) -> HttpResponse:
    seconds = int(settings.AXES_COOLOFF_TIME.total_seconds())
    template, title = "access/locked_out.html", "Too many attempts"
    response = render_page(request, template, title, minutes=seconds // 60).render()
    response.status_code, response["Retry-After"] = 429, seconds
    return response


def _mark(name: str) -> str:
    return salted_hmac(COOKIE, name, algorithm="sha256").hexdigest()
