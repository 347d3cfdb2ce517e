"""The view that every keyed route extends, and how replies and errors are written."""

import logging
import math
from typing import Any

import msgspec
from django.core.exceptions import NON_FIELD_ERRORS, ObjectDoesNotExist, ValidationError
from django.db import IntegrityError, InterfaceError, InternalError, OperationalError
from django.http import Http404, HttpResponse
from django.utils.cache import parse_etags, set_response_etag  # type: ignore[attr-defined]
from rest_framework.exceptions import APIException
from rest_framework.renderers import JSONRenderer
from rest_framework.request import Request
from rest_framework.views import APIView

from experiments.errors import Refused
from experiments.serving.cache import Credential

from .access import HasScope, KeyAuthentication, allows_origin
from .bodies import Shape, read_body

logger = logging.getLogger(__name__)
_encode = msgspec.json.Encoder().encode

PREFLIGHT = {
    "Access-Control-Allow-Origin": "*",
    "Access-Control-Allow-Methods": "POST",
    "Access-Control-Allow-Headers": "Authorization, Content-Encoding, Content-Type, "
    "If-None-Match, X-API-Key",
    "Access-Control-Max-Age": "86400",
}


class Error(msgspec.Struct, omit_defaults=True):
    error: str
    fields: dict[str, list[str]] | None = None


def reply(value: Any, status: int = 200) -> HttpResponse:
    return HttpResponse(_encode(value), content_type="application/json", status=status)


def reply_if_changed(request: Request, value: Any) -> HttpResponse:
    """With an ETag, or 304 when the caller holds it already. OFREP wants this for a POST."""
    response = set_response_etag(reply(value))
    held = parse_etags(request.META.get("HTTP_IF_NONE_MATCH", ""))
    if response["ETag"] in (tag.removeprefix("W/") for tag in held):
        return HttpResponse(status=304, headers={"ETag": response["ETag"]})
    return response  # type: ignore[return-value]


class KeyedView(APIView):
    """Needs a key of at least `scope`. Handlers take their body by `read`, and return `reply`."""

    scope = "admin"
    authentication_classes = [KeyAuthentication]
    permission_classes = [HasScope]
    renderer_classes = [JSONRenderer]
    parser_classes = []
    metadata_class = None
    credential: Credential = None  # type: ignore[assignment]

    @property
    def actor(self) -> str:
        return f"API key {self.credential.name}"

    def read(self, shape: type[Shape]) -> Shape:
        return read_body(self.request._request, shape)

    def key_in_body(self) -> str:
        """Asked only of a request whose headers hold no key."""
        return ""

    def dispatch(self, request: Any, *args: Any, **kwargs: Any) -> Any:
        """DRF leaves the request in reference cycles, where its body would await a collection."""
        response = super().dispatch(request, *args, **kwargs)
        self.request.parser_context.clear()
        del self.request, self.response
        return response

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        """JSON is the one format and the version is in the path, so there is no negotiation."""
        # A browser's preflight carries no key; the request that follows it is checked.
        if self.scope != "client" or request._request.method != "OPTIONS":
            self.credential = request.auth  # type: ignore[assignment]
            self.check_permissions(request)

    def options(self, request: Any, *args: Any, **kwargs: Any) -> Any:
        headers = PREFLIGHT if self.scope == "client" else {}
        return HttpResponse(status=204, headers={"Allow": self._allow(), **headers})

    @property
    def default_response_headers(self) -> dict[str, str]:
        return {}

    def finalize_response(self, request: Request, response: Any, *args: Any, **kwargs: Any) -> Any:
        origin = request._request.META.get("HTTP_ORIGIN")
        # With no credential this is a refusal, which a page should be able to read.
        if origin and self.scope == "client":
            if self.credential is None or allows_origin(self.credential, origin):
                response["Access-Control-Allow-Origin"] = origin
                response["Access-Control-Expose-Headers"] = "ETag, Retry-After"
            response["Vary"] = "Origin"
        return response

    def handle_exception(self, exc: Exception) -> Any:
        status, error = describe_error(exc)
        response = reply(self.error_body(status, error), status)
        if status == 401:
            response["WWW-Authenticate"] = "Bearer"
        elif status == 405:
            response["Allow"] = self._allow()
        elif status in (429, 503):
            response["Retry-After"] = math.ceil(getattr(exc, "wait", None) or 1)
        return response

    def error_body(self, status: int, error: Error) -> Any:
        return error

    def _allow(self) -> str:
        return ", ".join(self.allowed_methods)


def describe_error(error: Exception) -> tuple[int, Error]:
    if isinstance(error, APIException):
        return error.status_code, Error(str(error.detail))
    if isinstance(error, ValidationError):
        fields = error.update_error_dict({})
        messages = {name: ValidationError(errors).messages for name, errors in fields.items()}
        general = messages.pop(NON_FIELD_ERRORS, [])
        named = [f"{name}: {' '.join(texts)}" for name, texts in messages.items()]
        return 400, Error(" ".join(general + named), messages or None)
    if isinstance(error, Http404 | ObjectDoesNotExist):
        return 404, Error(str(error))
    if isinstance(error, Refused):
        return 409, Error(str(error))
    if isinstance(error, IntegrityError):
        return 409, Error("Another request has just made the same change.")
    if isinstance(error, OperationalError | InterfaceError | InternalError):
        logger.error("The database is unavailable: %s", error)
        return 503, Error("The database is unavailable. Try again.")
    logger.error("A request failed.", exc_info=error)
    return 500, Error("Something went wrong in Manyarm. Its log has the cause.")
