"""A bound on forms, whose files Django would otherwise spool to disk without limit."""

from collections.abc import Callable
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.utils.deprecation import MiddlewareMixin

from experiments.limits import MAX_BODY_BYTES


class FormSizeMiddleware(MiddlewareMixin):
    """Comes before the CSRF check, which reads the body. Exempt views set their own limits."""

    def process_view(
        self, request: HttpRequest, view: Callable[..., Any], *arguments: Any
    ) -> HttpResponse | None:
        length = request.META.get("CONTENT_LENGTH") or ""
        if not length.isdecimal() or int(length) <= MAX_BODY_BYTES or hasattr(view, "csrf_exempt"):
            return None
        message = f"A form may take at most {MAX_BODY_BYTES // 2**20} MB."
        return HttpResponse(message, content_type="text/plain", status=413)
