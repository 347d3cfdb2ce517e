"""Describing an exception without the data that its message may quote.

No pattern can recognise a unit's id, so a message is left out unless it is of a kind that is
known to hold none. This imports no Django, since the supervisor logs too.
"""

import traceback
from collections.abc import Iterator

NAMES_ONLY_CODE = (AttributeError, ImportError, NameError, MemoryError, RecursionError)
WRITTEN_TO_BE_LOGGED = ("GiveUp", "ImproperlyConfigured", "TryAgain")
# PostgreSQL's classes for connections, deadlocks, resources, shutdowns and the system.
SQLSTATES_WITHOUT_DATA = ("08", "25", "28", "3D", "40", "53", "55", "57", "58")


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error, then what led to it."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)


def describe_failure(error: BaseException) -> str:
    """Its type, and as much of the reason as is safe."""
    reason = next(filter(None, map(_safe_reason, causes(error))), None)
    return f"{type(error).__name__}: {reason}" if reason else type(error).__name__


def frames(error: BaseException) -> list[str]:
    return [
        f"{frame.f_code.co_filename}:{line} in {frame.f_code.co_name}"
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]


def _safe_reason(error: BaseException) -> str | None:
    first_line = str(error).partition("\n")[0]
    library = type(error).__module__.partition(".")[0]
    if library == "psycopg":
        if state := getattr(error, "sqlstate", None):
            reason = first_line if state.startswith(SQLSTATES_WITHOUT_DATA) else None
            return f"{reason or type(error).__name__} (SQLSTATE {state})"
        cannot_connect = type(error).__name__ in ("OperationalError", "ConnectionTimeout")
        return first_line if cannot_connect else None
    if code := getattr(error, "sqlite_errorname", None):
        return code if code == "SQLITE_ERROR" else f"{first_line} ({code})"
    if isinstance(error, OSError):
        return error.strerror
    is_safe = isinstance(error, NAMES_ONLY_CODE) or type(error).__name__ in WRITTEN_TO_BE_LOGGED
    return first_line if is_safe else None
