"""Finding one row by its key, and giving many, filtered, a page at a time."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
from django.db.models import Model, Q, QuerySet
from django.http import HttpResponse
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.exceptions import NotFound, ParseError
from rest_framework.request import Request

from experiments.wording import quoted

from .base import reply

Row = TypeVar("Row", bound=Model)
PAGE_SIZE = 100


@dataclass(frozen=True)
class Filter:
    """A parameter of a list. Given more than once, it keeps the rows that match any value."""

    lookup: str
    description: str = ""
    choices: Collection[str] = ()

    def condition(self, values: list[str]) -> Q:
        return Q(**{f"{self.lookup}__in": [value for value in values if "\0" not in value]})


@dataclass(frozen=True)
class IsSet(Filter):
    """Whether a column has a value."""

    choices: Collection[str] = ("true", "false")

    def condition(self, values: list[str]) -> Q:
        lookup = f"{self.lookup}__isnull"
        return Q(*((lookup, value == "false") for value in set(values)), _connector=Q.OR)


Filters = Mapping[str, Filter]
NO_FILTERS: Filters = {}


def by_key(model: type[Row], key: str) -> Row:
    # PostgreSQL raises on a NUL, which no key holds.
    found = None if "\0" in key else model._default_manager.filter(key=key).first()
    if found is None:
        raise NotFound(f"There is no {model._meta.verbose_name} with the key {key!r}.")
    return found


def paged(operation_id: str, item: type, filters: Filters = NO_FILTERS) -> Callable[[Any], Any]:
    """Describes a handler that returns `page`."""
    fields = [("results", list[item]), ("next", int | None)]  # type: ignore[valid-type]
    return extend_schema(
        operation_id=operation_id,
        parameters=[
            OpenApiParameter("after", int, description="The last page's `next`."),
            *(
                OpenApiParameter(
                    name, many=True, description=one.description, enum=list(one.choices) or None
                )
                for name, one in filters.items()
            ),
        ],
        responses=msgspec.defstruct(f"{item.__name__}Page", fields),
    )


def page(
    request: Request,
    rows: QuerySet[Row],
    present: Callable[[Row], Any],
    filters: Filters = NO_FILTERS,
) -> HttpResponse:
    rows = _filtered(request, rows, filters)
    try:
        after = int(request.query_params.get("after", 0))
    except ValueError:
        raise ParseError("after must be the number that the last page gave as next.") from None
    found = list(rows.filter(pk__gt=after).order_by("pk")[: PAGE_SIZE + 1])
    shown = found[:PAGE_SIZE]
    following = shown[-1].pk if len(found) > PAGE_SIZE else None
    return reply({"results": [present(row) for row in shown], "next": following})


def _filtered(request: Request, rows: QuerySet[Row], filters: Filters) -> QuerySet[Row]:
    """A misspelt parameter is refused, since a caller would take the whole list for its answer."""
    for name, values in request.query_params.lists():
        if name == "after":
            continue
        if name not in filters:
            known = ", ".join(["after", *filters])
            raise ParseError(f"This list has no parameter {quoted(name)}. It takes {known}.")
        choices = filters[name].choices
        if choices and not set(values).issubset(choices):
            raise ParseError(f"{name} is one of {', '.join(choices)}.")
        # By id, or a row with two of the tags asked for would come twice.
        matching = rows.model._default_manager.filter(filters[name].condition(values))
        rows = rows.filter(pk__in=matching.values("pk"))
    return rows
