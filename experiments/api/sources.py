"""Routes for SQL sources. No reply holds a connection's URL."""

from datetime import datetime
from typing import Annotated, Any

import msgspec
from django.http import HttpResponse
from django.utils import timezone
from drf_spectacular.utils import extend_schema
from msgspec import UNSET, Meta, Struct, UnsetType
from rest_framework.request import Request

from experiments.errors import Refused
from experiments.models.sources import Pull, Source
from experiments.shapes import Input, Key, Version, given
from experiments.transfer.sources import editing, jobs
from experiments.transfer.sources.findings import Trial

from .base import KeyedView, reply
from .listing import by_key, page, paged

SourceKind = Annotated[str, Meta(extra_json_schema={"enum": Source.Kind.values})]


class SourceFields(Input, kw_only=True):
    connection: Annotated[str, Meta(description="NAME, of MANYARM_SOURCE_NAME.")] | UnsetType = (
        UNSET
    )
    query: str | UnsetType = UNSET
    experiment: Key | UnsetType | None = UNSET
    time_zone: str | UnsetType = UNSET
    live: bool | UnsetType = UNSET
    usual_delay_hours: int | UnsetType = UNSET
    look_back_days: int | UnsetType = UNSET
    every_hours: int | UnsetType = UNSET
    time_limit_seconds: int | UnsetType = UNSET


class SourceChanges(SourceFields, kw_only=True):
    version: Version | UnsetType = UNSET


class NewSource(SourceFields, kw_only=True):
    key: Key
    connection: str
    kind: SourceKind
    query: str


class PullDetail(Struct):
    id: int
    state: Pull.State
    started_at: datetime
    updated_at: datetime
    progress: float
    read_rows: int
    new_rows: int
    changed_rows: int
    removed_rows: int
    bad_rows: int
    faults: list[str]
    error: str


class SourceDetail(NewSource, kw_only=True):
    version: int
    events: list[str]
    complete_from: datetime | None
    complete_through: datetime | None
    last_pull: PullDetail | None


class PullRequest(Input):
    all: Annotated[bool, Meta(description="Read its whole history again.")] = False


def _pull_detail(pull: Pull) -> PullDetail:
    return msgspec.convert(pull, PullDetail, from_attributes=True)


def _detail(source: Source) -> dict[str, Any]:
    state = ("version", "events", "complete_from", "complete_through")
    last_pull = source.last_pull and _pull_detail(source.last_pull)
    found = {name: getattr(source, name) for name in state} | {"last_pull": last_pull}
    return editing.describe_source(source) | found


class SourcesView(KeyedView):
    @paged("list_sources", SourceDetail)
    def get(self, request: Request) -> HttpResponse:
        return page(request, Source.objects.select_related("experiment", "last_pull"), _detail)

    @extend_schema(operation_id="create_source", request=NewSource, responses={201: SourceDetail})
    def post(self, request: Request) -> HttpResponse:
        """A worker then makes the first pull."""
        source = editing.create_source(given(self.read(NewSource)), self.actor, timezone.now())
        return reply(_detail(source), 201)


class SourceView(KeyedView):
    @extend_schema(operation_id="get_source", responses=SourceDetail)
    def get(self, request: Request, key: str) -> HttpResponse:
        return reply(_detail(by_key(Source, key)))

    @extend_schema(operation_id="edit_source", request=SourceChanges, responses=SourceDetail)
    def patch(self, request: Request, key: str) -> HttpResponse:
        """A new query, connection, time zone or experiment has all the rows read again."""
        values = given(self.read(SourceChanges))
        version, source_id = values.pop("version", None), by_key(Source, key).pk
        source = editing.edit_source(source_id, values, self.actor, timezone.now(), version=version)
        return reply(_detail(source))

    @extend_schema(operation_id="delete_source", responses={204: None})
    def delete(self, request: Request, key: str) -> HttpResponse:
        """Its rows stay, as an import that can be undone."""
        editing.delete_source(by_key(Source, key), self.actor, timezone.now())
        return HttpResponse(status=204)


class TrialView(KeyedView):
    @extend_schema(operation_id="test_source", request=None, responses=Trial)
    def post(self, request: Request, key: str) -> HttpResponse:
        """Run the query on its newest rows, and store nothing. A failure is told in `error`."""
        from experiments.transfer.sources.trial import try_source  # it loads Polars

        return reply(try_source(by_key(Source, key), timezone.now()))


class PullsView(KeyedView):
    @paged("list_pulls", PullDetail)
    def get(self, request: Request, key: str) -> HttpResponse:
        return page(request, by_key(Source, key).pulls.all(), _pull_detail)

    @extend_schema(operation_id="pull_source", request=PullRequest, responses={202: SourceDetail})
    def post(self, request: Request, key: str) -> HttpResponse:
        """Ask a worker to pull now."""
        source = by_key(Source, key)
        if reason := jobs.why_not_pulled(source):
            raise Refused(reason)
        if self.read(PullRequest).all:
            editing.read_again(source.pk)
        jobs.request_pull(source, timezone.now())
        return reply(_detail(by_key(Source, key)), 202)
