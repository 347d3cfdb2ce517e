"""Uploaded files travel through the database, which every web process and worker shares."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from tempfile import NamedTemporaryFile

from django.contrib.auth.models import User
from django.db import IntegrityError

from experiments.database.turns import taking_turns
from experiments.models.imports import KEEP_UPLOADS, Import, Upload, UploadPart
from experiments.wording import printable

from .reading.errors import FileError

MAX_UPLOAD_BYTES = 256 * 2**20
PART_BYTES = 2**20
GONE = (
    "The upload has been deleted: it was a day old, or may have held a unit that was erased. "
    "Upload a current copy of the file."
)
TOO_LARGE = (
    f"An upload is limited to {MAX_UPLOAD_BYTES // 2**20} MB. Gzip the file, or use the manyarm "
    "command, which takes larger ones."
)


def save_upload(
    read: Callable[[int], bytes], size: int, name: str, user: User | None, now: datetime
) -> Upload:
    if size > MAX_UPLOAD_BYTES:
        raise FileError(TOO_LARGE)
    upload = Upload.objects.create(name=printable(name)[:255], user=user, created_at=now)
    while size > 0:
        if not (data := read(min(size, PART_BYTES))):
            raise FileError("The upload was cut short. Send it again.")
        try:
            with taking_turns():
                UploadPart.objects.create(upload=upload, data=data)
        except IntegrityError:
            raise FileError(GONE) from None
        size -= len(data)
    return upload


@contextmanager
def local_copy(upload: Upload) -> Iterator[Path]:
    with NamedTemporaryFile(prefix="manyarm-") as file:
        for part_id in upload.parts.order_by("pk").values_list("pk", flat=True):
            file.writelines(UploadPart.objects.filter(pk=part_id).values_list("data", flat=True))
        if not Upload.objects.filter(pk=upload.pk).exists():  # so the copy may lack parts
            raise FileError(GONE)
        file.flush()
        yield Path(file.name)


def expired(now: datetime) -> list[tuple[int, datetime]]:
    old = Upload.objects.filter(created_at__lte=now - KEEP_UPLOADS)
    in_use = Import.objects.filter(state__in=Import.OPEN, updated_at__gt=now - KEEP_UPLOADS)
    unused = old.exclude(imports__in=in_use)
    return [(pk, created + KEEP_UPLOADS) for pk, created in unused.values_list("pk", "created_at")]


def delete_upload(upload_id: int) -> None:
    parts = UploadPart.objects.filter(upload=upload_id)
    for part_id in list(parts.values_list("pk", flat=True)):
        with taking_turns():
            parts.filter(pk=part_id).delete()
    Upload.objects.filter(pk=upload_id).delete()
