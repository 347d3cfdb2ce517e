"""Who may call: keys, scopes, origins and the rate of public keys."""

import base64
import threading
import time
from typing import Any

from django.conf import settings
from rest_framework import exceptions
from rest_framework.authentication import BaseAuthentication
from rest_framework.permissions import BasePermission
from rest_framework.request import Request

from experiments.serving import cache
from experiments.serving.cache import Credential

RANK = {"client": 0, "server": 1, "admin": 2}
BURST_SECONDS = 60


class KeyAuthentication(BaseAuthentication):
    """A Bearer token; or as others' clients send it: X-API-Key, a Basic user, or in the body."""

    def authenticate(self, request: Request) -> tuple[Any, Credential]:
        secret = _presented_key(request._request.META)
        secret = secret or request.parser_context["view"].key_in_body()
        if not secret:
            raise exceptions.AuthenticationFailed("Send an API key as Authorization: Bearer KEY.")
        credential = cache.current().credential(secret)
        if credential is None:
            raise exceptions.AuthenticationFailed("This API key is unknown or was revoked.")
        return None, credential


def _presented_key(headers: dict[str, Any]) -> str:
    scheme, _, token = headers.get("HTTP_AUTHORIZATION", "").partition(" ")
    if scheme.lower() == "bearer":
        return token.strip()
    if scheme.lower() == "basic" and "HTTP_X_API_KEY" not in headers:
        try:
            return base64.b64decode(token).decode().partition(":")[0]
        except ValueError:
            return ""
    return headers.get("HTTP_X_API_KEY", "")


class HasScope(BasePermission):
    def has_permission(self, request: Request, view: Any) -> bool:
        credential: Credential = view.credential
        if RANK[credential.scope] < RANK[view.scope]:
            raise exceptions.PermissionDenied(
                f"This needs a key of {view.scope} scope, and yours is a {credential.scope} key."
            )
        origin = request._request.META.get("HTTP_ORIGIN")
        if origin and credential.scope == "client" and not allows_origin(credential, origin):
            raise exceptions.PermissionDenied("This key does not allow pages from this origin.")
        return True


def allows_origin(credential: Credential, origin: str) -> bool:
    """Only client keys belong in pages."""
    return credential.scope == "client" and (not credential.origins or origin in credential.origins)


_paid_until: dict[int, float] = {}
_paying = threading.Lock()


def spend(credential: Credential, items: int) -> None:
    """Charge a public key for units or observations, in this process's own leaky bucket."""
    if credential.scope != "client":
        return
    rate, now = settings.MANYARM_CLIENT_RATE, time.monotonic()
    with _paying:
        paid_until = max(now, _paid_until.get(credential.id, now))
        if (wait := paid_until - now - BURST_SECONDS) <= 0:
            _paid_until[credential.id] = paid_until + max(items, 1) / rate
            return
    raise exceptions.Throttled(wait, f"A client key may send {rate:,} items a second.")
