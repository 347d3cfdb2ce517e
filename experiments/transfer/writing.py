"""CSV that is safe to open in a spreadsheet, and that reads back as it was written."""

import codecs
import csv
import io
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

NULLS = ["NULL", "null", "N/A", "#N/A", "NaN", "\\N", "<NA>"]
# Text that starts so gets an apostrophe: a spreadsheet would run it as a formula, or reading would
# trim it or take it for a missing or rounded id. Reading takes the apostrophe off again.
GUARDED = rf"[=+\-@＝＋－＠'\s]|\d[.,\d]*[eE]\+|(?:{'|'.join(map(re.escape, NULLS))})$"
_GUARDED = re.compile(GUARDED)


def csv_chunks(rows: Iterable[Sequence[object]]) -> Iterator[bytes]:
    """UTF-8, with the byte-order mark that Excel needs to see it as such."""
    remaining, mark = iter(rows), codecs.BOM_UTF8
    while chunk := _encode(islice(remaining, 2_000)):
        yield mark + chunk
        mark = b""


def _encode(rows: Iterable[Sequence[object]]) -> bytes:
    text, guarded = io.StringIO(), _GUARDED.match
    csv.writer(text).writerows(
        [f"'{cell}" if isinstance(cell, str) and guarded(cell) else cell for cell in row]
        for row in rows
    )
    return text.getvalue().encode()


class _Pipe(io.RawIOBase):
    """Holds what was written until it is taken."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []

    def write(self, data: Any) -> int:
        self._parts.append(bytes(data))
        return len(data)

    def take(self) -> bytes:
        parts, self._parts = self._parts, []
        return b"".join(parts)


def zip_chunks(members: Mapping[str, Iterable[bytes]]) -> Iterator[bytes]:
    pipe = _Pipe()
    with zipfile.ZipFile(pipe, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, chunks in members.items():
            with archive.open(name, "w", force_zip64=True) as member:
                for chunk in chunks:
                    member.write(chunk)
                    yield pipe.take()
    yield pipe.take()
