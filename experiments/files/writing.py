"""CSV that is safe to open in a spreadsheet, and that reads back as it was written."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

# Text that a spreadsheet would run as a formula, or that reading would trim, gets an apostrophe.
# The pattern is also given to Polars, to take that apostrophe off again.
GUARDED = r"^[=+\-@＝＋－＠'\s]"
_GUARDED = re.compile(GUARDED)


def csv_chunks(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[bytes]:
    """UTF-8, with the byte-order mark that Excel needs to see it as such."""
    yield "\ufeff".encode() + _encode([header])
    remaining = iter(rows)
    while chunk := _encode(islice(remaining, 2_000)):
        yield chunk


def _encode(rows: Iterable[Sequence[object]]) -> bytes:
    text, guarded = io.StringIO(), _GUARDED.match
    csv.writer(text).writerows(
        [f"'{cell}" if isinstance(cell, str) and guarded(cell) else cell for cell in row]
        for row in rows
    )
    return text.getvalue().encode()
