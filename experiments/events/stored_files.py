"""Finding the uploads that may hold an id. One that cannot be searched is taken to hold it."""

import gzip
import re
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from itertools import chain
from tempfile import TemporaryFile
from typing import IO

from experiments.models.imports import Upload, UploadPart

_GZIP, _ZIP, _OLD_EXCEL, _PARQUET = b"\x1f\x8b", b"PK", b"\xd0\xcf\x11\xe0", b"PAR1"
_BLOCK_BYTES, _SEAM_BYTES, _BLOCK_ROWS = 2**20, 2_048, 20_000
_MOST_IDS = 100
_MOST_BYTES = 2**30  # once unpacked


class _UnsearchableError(Exception):
    pass


def uploads_holding(ids: set[str]) -> list[int]:
    """Encodings and quoting leave letters and digits as they are, so a text that lacks some run
    of an id's does not hold it."""
    words = [set(re.findall(rb"[A-Za-z0-9]+", one.encode())) for one in ids]
    uploads = Upload.objects.values_list("pk", "name")
    return [pk for pk, name in uploads if len(ids) > _MOST_IDS or _may_hold(pk, name, words)]


def _may_hold(upload_id: int, name: str, words: list[set[bytes]]) -> bool:
    parts = UploadPart.objects.filter(upload=upload_id).order_by("pk")
    with TemporaryFile() as file:
        for pk in list(parts.values_list("pk", flat=True)):
            file.writelines(parts.filter(pk=pk).values_list("data", flat=True))
        seam, size = b"", 0
        try:
            for block in chain([name.encode() + b"\n"], _unpacked(file)):
                size += len(block)
                text = seam + block.replace(b"\0", b"")  # so UTF-16 and UTF-32 read as ASCII
                if size > _MOST_BYTES or any(all(word in text for word in runs) for runs in words):
                    return True
                seam = text[-_SEAM_BYTES:]
        except (
            _UnsearchableError,
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            OSError,
            RuntimeError,
            ValueError,
        ):
            return True
    return False


def _unpacked(file: IO[bytes]) -> Iterator[bytes]:
    file.seek(0)
    start = file.read(4)
    file.seek(0)
    if start.startswith(_GZIP):
        with gzip.open(file) as content:
            yield from _blocks(content)
    elif start.startswith(_ZIP):
        with zipfile.ZipFile(file) as archive:
            if "xl/workbook.bin" in archive.namelist():  # xlsb, whose numbers are not text
                raise _UnsearchableError
            for member in archive.infolist():
                yield member.filename.encode()
                with archive.open(member) as packed:
                    yield from _blocks(packed)
    elif start.startswith(_PARQUET):
        yield from _parquet_as_text(file)
    else:
        yield from _blocks(file)


def _blocks(file: IO[bytes] | gzip.GzipFile) -> Iterator[bytes]:
    first = file.read(_BLOCK_BYTES)
    if first.startswith((_GZIP, _ZIP, _OLD_EXCEL, _PARQUET)):
        raise _UnsearchableError
    return chain([first], iter(partial(file.read, _BLOCK_BYTES), b""))


def _parquet_as_text(file: IO[bytes]) -> Iterator[bytes]:
    import polars as pl

    try:
        frame = pl.scan_parquet(file, low_memory=True)
        if "Binary" in str(frame.collect_schema()):
            raise _UnsearchableError
        done = 0
        while (rows := frame.slice(done, 10 * _BLOCK_ROWS).collect()).height:
            done += rows.height
            yield from (block.write_ndjson().encode() for block in rows.iter_slices(_BLOCK_ROWS))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        raise _UnsearchableError from None
