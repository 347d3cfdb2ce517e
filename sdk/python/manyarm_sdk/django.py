"""Gives each Django request a `manyarm` that knows who the visitor is.

A visitor is a random id in a signed cookie until they sign in, and their user's primary key from
then on. The two are linked, so they keep their arms and count once.
"""

import secrets
from collections.abc import Mapping
from functools import cache
from typing import Any, SupportsFloat

from django.conf import settings
from django.contrib.auth.signals import user_logged_in
from django.core.exceptions import ImproperlyConfigured
from django.dispatch import receiver
from django.http import HttpRequest, HttpResponse
from django.utils.cache import patch_cache_control, patch_vary_headers
from django.utils.deprecation import MiddlewareMixin

from .assignment import Assignment, Attributes
from .client import Client, Timestamp
from .local import LocalClient
from .units import Token

COOKIE = "manyarm"
COOKIE_SECONDS = 365 * 24 * 3600


@cache
def get_client() -> Client:
    """The process's client, from `settings.MANYARM`, for code that has no request."""
    options = {name.lower(): value for name, value in getattr(settings, "MANYARM", {}).items()}
    if not {"url", "key"} <= options.keys():
        raise ImproperlyConfigured('Set MANYARM = {"URL": ..., "KEY": ...} in your settings.')
    return LocalClient(**options) if options.pop("local", False) else Client(**options)


class Visitor:
    """`Client`'s calls, with the unit filled in."""

    def __init__(self, request: HttpRequest) -> None:
        self._request = request
        self._received = request.get_signed_cookie(COOKIE, default="", salt=COOKIE)
        name, _, token = self._received.partition(".")
        self._anonymous = Token(name, token) if name else None
        self._used = False

    def assign(
        self, experiment: str, attributes: Attributes | None = None, *, default: str | None = None
    ) -> Assignment:
        return get_client().assign(experiment, self._unit(), attributes, default=default)

    def preview(
        self, experiment: str, attributes: Attributes | None = None, *, default: str | None = None
    ) -> Assignment:
        return get_client().preview(experiment, self._unit(), attributes, default=default)

    def expose(self, previewed: Assignment) -> Assignment:
        return get_client().expose(previewed)

    def track(
        self,
        event: str,
        value: SupportsFloat | None = None,
        *,
        properties: Mapping[str, Any] | None = None,
        id: str | int | None = None,
        timestamp: Timestamp | None = None,
        experiment: str | None = None,
        replace: bool = False,
    ) -> None:
        get_client().track(
            event,
            self._unit(),
            value,
            properties=properties,
            id=id,
            timestamp=timestamp,
            experiment=experiment,
            replace=replace,
        )

    @property
    def unit(self) -> str:
        """The visitor's id, to hand to the JavaScript SDK."""
        unit = self._unit()
        if isinstance(unit, str):
            return unit
        unit.complete = False  # Whoever is given the id may enrol it, unknown to the token.
        return unit.unit

    def sign_in(self, unit: str) -> None:
        # The anonymous id is then forgotten, so the next person at this browser is not linked too.
        if self._anonymous:
            get_client().link(self._anonymous, unit)
            self._anonymous, self._used = None, True

    def save(self, response: HttpResponse) -> None:
        if not self._used:
            return
        # A shared cache must not show this visitor's arm, or give their cookie, to another.
        patch_vary_headers(response, ["Cookie"])
        patch_cache_control(response, private=True)
        value = f"{self._anonymous.unit}.{self._anonymous}" if self._anonymous else ""
        if value == self._received:
            return
        if not value:
            response.delete_cookie(COOKIE, domain=settings.SESSION_COOKIE_DOMAIN)
            return
        response.set_signed_cookie(
            COOKIE,
            value,
            salt=COOKIE,
            max_age=COOKIE_SECONDS,
            domain=settings.SESSION_COOKIE_DOMAIN,
            secure=self._request.is_secure(),
            httponly=True,
            samesite="Lax",
        )

    def _unit(self) -> str | Token:
        self._used = True
        user = getattr(self._request, "user", None)
        if user is not None and user.is_authenticated:
            self.sign_in(str(user.pk))
            return str(user.pk)
        if self._anonymous is None:
            self._anonymous = Token(secrets.token_hex(16), new=True)
        return self._anonymous


class ManyarmMiddleware(MiddlewareMixin):
    def __init__(self, get_response: Any) -> None:
        super().__init__(get_response)
        get_client()  # Bad settings stop the site from starting, and not one of its pages.

    def process_request(self, request: HttpRequest) -> None:
        request.manyarm = Visitor(request)  # type: ignore[attr-defined]

    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        request.manyarm.save(response)  # type: ignore[attr-defined]
        return response


@receiver(user_logged_in)
def _link_at_sign_in(request: HttpRequest | None, user: Any, **_: Any) -> None:
    if visitor := getattr(request, "manyarm", None):
        visitor.sign_in(str(user.pk))
