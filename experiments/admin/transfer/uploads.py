"""The steps that analysing and importing share: take a file, and show how it reads."""

import shutil
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404
from django.utils import timezone
from django.views.decorators.csrf import csrf_exempt

from experiments.models.imports import Upload
from experiments.transfer import uploads
from experiments.transfer.reading.errors import FileError
from experiments.transfer.reading.options import Reading

LIMIT = {"max_bytes": uploads.MAX_UPLOAD_BYTES, "too_large": uploads.TOO_LARGE}
FORM_BYTES = 4_096  # what a form sends around its file
PREVIEW_ROWS = 5
ROLES = ("arm", "unit", "time", "event", "value", "id", "anonymous")


@dataclass(frozen=True)
class Preview:
    """`usual` gives, for a role such as `arm`, the column that is named like it."""

    names: list[str] = field(default_factory=list)
    rows: list[tuple] = field(default_factory=list)
    usual: dict[str, str] = field(default_factory=dict)


def within_limit(view: Callable[..., HttpResponseBase]) -> Callable[..., HttpResponseBase]:
    """Refuses an oversized upload unread. `view` must make its own CSRF check, as admin views do.

    The middleware's check is put off because it reads the whole body to find the token.
    """

    @csrf_exempt
    @wraps(view)
    def limited(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
        length = request.META.get("CONTENT_LENGTH") or ""
        if length.isdecimal() and int(length) > uploads.MAX_UPLOAD_BYTES + FORM_BYTES:
            return HttpResponse(uploads.TOO_LARGE, content_type="text/plain", status=413)
        return view(request, **arguments)

    return limited


def receive(request: HttpRequest) -> Upload:
    """Several files, such as one for each arm, are kept as one zip archive."""
    files, now = request.FILES.getlist("file"), timezone.now()
    if not files or not all(file.size for file in files):
        raise FileError("Choose a file that is not empty.")
    assert isinstance(request.user, User)
    name = ", ".join(file.name or "upload" for file in files)
    if len(files) == 1:
        return uploads.save_upload(files[0].read, files[0].size or 0, name, request.user, now)
    with TemporaryFile() as packed:
        with zipfile.ZipFile(packed, "w") as archive:
            for place, file in enumerate(files, 1):
                with archive.open(f"{place}/{file.name}", "w") as member:
                    shutil.copyfileobj(file, member)
        size = packed.tell()
        packed.seek(0)
        return uploads.save_upload(packed.read, size, name, request.user, now)


def own_upload(request: HttpRequest, pk: int) -> Upload:
    return get_object_or_404(Upload, pk=pk, user=request.user)


def preview(path: Path, reading: Reading) -> Preview:
    from experiments.transfer.reading.table import open_table

    with open_table(path, reading) as table:
        usual = {role: name for role in ROLES if (name := table.usual_column(role))}
        return Preview(table.names, table.head(PREVIEW_ROWS).rows(), usual)
