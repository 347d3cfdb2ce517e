"""Keeping clients right across fork and exit."""

import atexit
import os
import sys
from typing import Protocol
from weakref import WeakSet


class Resident(Protocol):
    def _after_fork(self) -> None: ...

    def close(self) -> object: ...


_residents: WeakSet[Resident] = WeakSet()
_finalised_pid = 0


def watch(resident: Resident) -> None:
    _residents.add(resident)


def flush_when_worker_exits() -> None:
    """A multiprocessing child skips atexit, and runs only the finalisers that it registered."""
    global _finalised_pid
    if _finalised_pid != os.getpid() and (util := sys.modules.get("multiprocessing.util")):
        _finalised_pid = os.getpid()
        util.Finalize(None, _close_all, exitpriority=0)


@atexit.register
def _close_all() -> None:
    for resident in list(_residents):
        resident.close()


def _after_fork() -> None:
    for resident in list(_residents):
        resident._after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
