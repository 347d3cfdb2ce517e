"""The web application.

The routes that applications call on every page view go straight to their DRF views. They use
no session, cookie or URL resolver, and Django's middleware would double their cost.
"""

import gc
import sys
from collections.abc import Iterable
from typing import Any
from wsgiref.types import StartResponse

from django.core.handlers.wsgi import WSGIRequest
from django.core.wsgi import get_wsgi_application

site = get_wsgi_application()

from experiments.api.urls import find_serving_view  # noqa: E402
from experiments.database import writer  # noqa: E402
from manyarm.operations.request_timing import monitored  # noqa: E402

writer.start()
# A thread that is rendering a page must hand the interpreter to a waiting assignment promptly.
sys.setswitchinterval(0.0005)
# Otherwise a large batch sets off collections that walk all of Django's own objects.
gc.freeze()
gc.set_threshold(20_000)


@monitored
def application(environ: dict[str, Any], start_response: StartResponse) -> Iterable[bytes]:
    found = find_serving_view(environ["PATH_INFO"])
    if found is None:
        return site(environ, start_response)
    view, arguments = found
    response = view(WSGIRequest(environ), **arguments)
    start_response(f"{response.status_code} {response.reason_phrase}", list(response.items()))
    return [response.content]
