"""Tells every process on this host, at once, that experiments or keys have changed.

It is eight shared bytes, so checking costs a request no system call and no query.
"""

import mmap
import os
from functools import cache

from django.conf import settings
from django.db import transaction

SIZE = 8


@cache
def _shared() -> mmap.mmap:
    with open(settings.MANYARM_DATA_DIR / "stamp", "a+b") as file:
        if os.fstat(file.fileno()).st_size < SIZE:
            file.write(bytes(SIZE))
            file.flush()
        return mmap.mmap(file.fileno(), SIZE)


def read() -> bytes:
    return _shared()[:]


def _renew() -> None:
    _shared()[:] = os.urandom(SIZE)


def announce_change() -> None:
    _renew()  # for readers inside this transaction
    transaction.on_commit(_renew)
