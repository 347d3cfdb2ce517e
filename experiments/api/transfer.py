"""Routes that take files in and out."""

from dataclasses import fields
from datetime import datetime
from typing import Annotated

import msgspec
from django.http import HttpResponse, StreamingHttpResponse
from django.shortcuts import get_object_or_404
from django.utils import timezone
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.exceptions import ParseError
from rest_framework.request import Request

from experiments.models import Experiment
from experiments.models.imports import Import
from experiments.transfer import exports, imports, uploads
from experiments.transfer.reading.errors import BadRow, FileError
from experiments.transfer.reading.options import Layout, Reading

from .base import KeyedView, reply
from .bodies import TooLarge
from .listing import by_key

_OPTIONS = [*fields(Layout), *fields(Reading)]
ImportQuery = msgspec.defstruct(
    "ImportQuery",
    [
        ("kind", Import.Kind),
        ("name", str, "upload"),
        ("experiment", str, ""),
        ("dry_run", bool, False),
        ("skip_bad_rows", bool, False),
        *((each.name, each.type, each.default) for each in _OPTIONS),
    ],
    forbid_unknown_fields=True,
)


class ImportStatus(msgspec.Struct):
    id: int
    name: str
    kind: str
    dry_run: bool
    state: str
    stalled: bool
    progress: float
    message: str
    question: Annotated[str, msgspec.Meta(description="The option that the message asks for.")]
    new_rows: int
    duplicate_rows: int
    bad_rows: int
    written_rows: int
    replaced_rows: int
    zero_rows: int
    faults: list[BadRow]
    notes: list[str]
    created_at: datetime


def _status(job: Import, status: int = 200) -> HttpResponse:
    return reply(msgspec.convert(job, ImportStatus, from_attributes=True), status)


class ExportView(KeyedView):
    @extend_schema(
        operation_id="export_experiment",
        parameters=[OpenApiParameter("kind", location="path", enum=exports.KINDS)],
        responses={
            (200, "text/csv"): OpenApiTypes.BINARY,
            (200, "application/zip"): OpenApiTypes.BINARY,
        },
    )
    def get(self, request: Request, key: str, kind: str) -> StreamingHttpResponse:
        """Results or rows as CSV. `bundle` is a zip that another installation can import."""
        return exports.download(by_key(Experiment, key), kind, timezone.now())


class ImportsView(KeyedView):
    @extend_schema(
        operation_id="import_file",
        request={"application/octet-stream": OpenApiTypes.BINARY},
        parameters=[
            OpenApiParameter("kind", required=True, enum=Import.Kind.values),
            OpenApiParameter("name", description="The file's name, for the record."),
            OpenApiParameter("experiment", description="The key of the assignments' experiment."),
            OpenApiParameter("dry_run", bool),
            OpenApiParameter("skip_bad_rows", bool),
            *(
                OpenApiParameter(
                    each.name,
                    each.metadata.get("type", str),
                    description=each.metadata["help"],
                    enum=each.metadata.get("choices"),
                    many=each.metadata.get("action") == "append",
                )
                for each in _OPTIONS
            ),
        ],
        responses={202: ImportStatus},
    )
    def post(self, request: Request) -> HttpResponse:
        """Import the body, which is the file itself, in the background."""
        now, size = timezone.now(), request.META.get("CONTENT_LENGTH") or ""
        if not size.isdecimal() or not int(size):
            raise ParseError("Send the file as the body, with its Content-Length.")
        if int(size) > uploads.MAX_UPLOAD_BYTES:
            raise TooLarge(uploads.TOO_LARGE)
        if request._request.content_type == "multipart/form-data":
            raise ParseError("Send the file itself as the body, not a form.")
        try:
            given = {**request.query_params.dict(), "where": request.query_params.getlist("where")}
            query = msgspec.convert(given, ImportQuery, strict=False)
            values = msgspec.structs.asdict(query)
            experiment = by_key(Experiment, values["experiment"]) if values["experiment"] else None
            job = imports.new_import(
                values["name"], values["kind"], values, self.actor, now, experiment
            )
            upload = uploads.save_upload(request._request.read, int(size), job.name, None, now)
        except (msgspec.ValidationError, FileError) as error:
            raise ParseError(str(error)) from None
        imports.enqueue(job, upload)
        return _status(job, 202)


class ImportView(KeyedView):
    @extend_schema(operation_id="get_import", responses=ImportStatus)
    def get(self, request: Request, number: int) -> HttpResponse:
        """An import's progress, and then its outcome with the first 1,000 bad rows."""
        return _status(get_object_or_404(Import, pk=number))


class UndoView(KeyedView):
    @extend_schema(operation_id="undo_import", request=None, responses={202: ImportStatus})
    def post(self, request: Request, number: int) -> HttpResponse:
        """Remove what it added and bring back what it replaced. It ends in the state `undone`."""
        job = get_object_or_404(Import, pk=number)
        imports.enqueue_undo(job, self.actor, timezone.now())
        return _status(job, 202)
