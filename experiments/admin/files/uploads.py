"""The steps that analysing and importing share: take a file, and show how it reads."""

from dataclasses import dataclass, field
from pathlib import Path

from django.contrib.auth.models import User
from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from django.utils import timezone

from experiments.files.errors import FileError
from experiments.files.options import Reading
from experiments.models.imports import Upload
from experiments.services import uploads

UPLOAD = "experiments.add_import"
LIMIT = {"max_bytes": uploads.MAX_UPLOAD_BYTES, "too_large": uploads.TOO_LARGE}
PREVIEW_ROWS = 5
ROLES = ("arm", "metric", "unit", "count", "time", "event", "value", "id", "anonymous")


@dataclass(frozen=True)
class Preview:
    """`usual` gives, for a role such as `arm`, the column that is named like it."""

    names: list[str] = field(default_factory=list)
    rows: list[tuple] = field(default_factory=list)
    usual: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def receive(request: HttpRequest) -> Upload:
    file = request.FILES.get("file")
    if file is None or not file.size:
        raise FileError("Choose a file that is not empty.")
    assert isinstance(request.user, User)
    return uploads.save(file.read, file.size, file.name or "upload", request.user, timezone.now())


def own_upload(request: HttpRequest, pk: int) -> Upload:
    return get_object_or_404(Upload, pk=pk, user=request.user)


def preview(path: Path, reading: Reading) -> Preview:
    from experiments.files.rows import usual_date_column
    from experiments.files.table import open_table

    with open_table(path, reading) as table:
        usual = {role: table.usual_column(role) for role in ROLES}
        usual["date"] = usual_date_column(table)
        usual["count"] = None if usual["unit"] else usual["count"]
        found = {role: name for role, name in usual.items() if name}
        return Preview(table.names, table.head(PREVIEW_ROWS).rows(), found, table.notes())
