"""Knowing a file that Manyarm exported. Its ids were stored, so all are ids, even "NULL"."""

from codecs import BOM_UTF8

from .parts import TextPart
from .table import Table
from .unpacking import start

# How the files of assignments, observations, links and outcomes begin, in every release.
_HEADERS = (
    b"unit,arm,exposed_at,period,period_weight,attributes",
    b"id,unit,event,value,timestamp,properties",
    b"anonymous,unit\r\n",
    b"unit,arm,exposed_at,period,window,outcome",
)


def is_own_export(table: Table) -> bool:
    beginnings = tuple(BOM_UTF8 + header for header in _HEADERS)
    return all(
        isinstance(part, TextPart) and start(part.path, 100).startswith(beginnings)
        for part in table.parts.values()
    )
