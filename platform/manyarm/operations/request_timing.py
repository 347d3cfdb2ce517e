"""Counts every request for /metrics, around the whole WSGI application."""

from collections.abc import Iterable
from time import perf_counter
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication

from experiments.api.urls import SERVING
from manyarm.operations.request_counts import count, start_sharing

PROBES = ("/healthz", "/healthz/updates", "/metrics")
# Labels are a fixed set: a path may hold a secret, and each new label is a new time series.
FAMILIES = ("/ofrep/v1/evaluate/flags/", "/api/", "/admin/", "/static/")


def monitored(application: WSGIApplication) -> WSGIApplication:
    start_sharing()

    def counting(environ: dict[str, Any], start_response: StartResponse) -> Iterable[bytes]:
        began, route = perf_counter(), environ["PATH_INFO"]
        if route in PROBES:
            environ["HTTP_HOST"] = "localhost"  # monitors call each host by its own address
        elif route not in SERVING:
            route = next((f"{start}*" for start in FAMILIES if route.startswith(start)), "other")

        def respond(status: str, headers: list[tuple[str, str]], *error: Any) -> Any:
            count(route, status[:3], perf_counter() - began)
            return start_response(status, headers, *error)

        return application(environ, respond)

    return counting
