"""Finding one row by its key, and giving many a page at a time."""

from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
from django.db.models import Model, QuerySet
from django.http import HttpResponse
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.exceptions import NotFound, ParseError
from rest_framework.request import Request

from .base import reply

Row = TypeVar("Row", bound=Model)
PAGE_SIZE = 100


def by_key(model: type[Row], key: str) -> Row:
    # PostgreSQL raises on a NUL, which no key holds.
    found = None if "\0" in key else model._default_manager.filter(key=key).first()
    if found is None:
        raise NotFound(f"There is no {model._meta.verbose_name} with the key {key!r}.")
    return found


def paged(operation_id: str, item: type) -> Callable[[Any], Any]:
    """Describes a handler that returns `page`."""
    fields = [("results", list[item]), ("next", int | None)]  # type: ignore[valid-type]
    return extend_schema(
        operation_id=operation_id,
        parameters=[OpenApiParameter("after", int, description="The last page's `next`.")],
        responses=msgspec.defstruct(f"{item.__name__}Page", fields),
    )


def page(request: Request, rows: QuerySet[Row], present: Callable[[Row], Any]) -> HttpResponse:
    try:
        after = int(request.query_params.get("after", 0))
    except ValueError:
        raise ParseError("after must be the number that the last page gave as next.") from None
    found = list(rows.filter(pk__gt=after).order_by("pk")[: PAGE_SIZE + 1])
    shown = found[:PAGE_SIZE]
    following = shown[-1].pk if len(found) > PAGE_SIZE else None
    return reply({"results": [present(row) for row in shown], "next": following})
