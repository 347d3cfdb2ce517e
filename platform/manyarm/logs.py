"""One entry a line, as JSON or as text, holding no secret and no unit's id."""

import json
import logging
import os
import re
import sys
from datetime import UTC, datetime
from typing import Any

from experiments.jobs import failures

FORMATS = ("json", "text")
# What a logging call may add by `extra`. Anything else on a record could hold a user's data.
FIELDS = ("job", "subject", "attempt", "seconds", "role", "status_code")
SECRETS = re.compile(
    r"(?<=://)[^\s/]+(?=@)|\bma_(?:client|server|admin)_\w+|\bwhsec_\S+|(?<=hooks\.slack\.com/)\S+"
)


def chosen_format() -> str:
    return os.environ.get("MANYARM_LOG_FORMAT") or ("text" if sys.stderr.isatty() else "json")


class Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = _entry(record)
        if chosen_format() == "json":
            return json.dumps(entry, default=str)
        lines = ["{time} {level} {logger}: {message}".format_map(entry)]
        for error in entry.get("errors", ()):
            lines += [f"  {error['error']}", *(f"    {frame}" for frame in error["frames"])]
        return "\n".join(lines)


def _entry(record: logging.LogRecord) -> dict[str, Any]:
    errors = list(failures.causes(record.exc_info[1] if record.exc_info else None))
    entry: dict[str, Any] = {
        "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
        "level": record.levelname.lower(),
        "logger": record.name,
        "process": record.process,
        "message": SECRETS.sub("[hidden]", _message(record)),
    }
    entry |= {name: getattr(record, name) for name in FIELDS if hasattr(record, name)}
    if request := getattr(record, "request", None):
        entry |= {"method": getattr(request, "method", None), "route": _route(record)}
    if errors:
        entry["errors"] = [
            {"error": failures.describe_failure(error), "frames": failures.frames(error)}
            for error in errors
        ]
    return entry


def _message(record: logging.LogRecord) -> str:
    if record.name == "py.warnings":  # its first paragraph, without the place in the source
        return " ".join(record.getMessage().split(": ", 1)[-1].partition("\n\n")[0].split())
    if isinstance(record.args, dict):
        # Celery passes a task's exception already turned into text.
        return str(record.msg) % (record.args | {"exc": "see errors", "traceback": ""})
    message = str(_safe(record.msg, record))
    if record.args:
        message %= tuple(_safe(argument, record) for argument in record.args)
    # Granian writes a traceback into the message itself, the exception's text included.
    head, found, rest = message.partition("Traceback (most recent call last):")
    return head + " ".join(re.findall(r'File ".*", line \d+', rest)) if found else message


def _safe(value: object, record: logging.LogRecord) -> object:
    if isinstance(value, BaseException):
        return failures.describe_failure(value)
    if hasattr(record, "request") and isinstance(value, str) and value.startswith("/"):
        return _route(record)
    return value


def _route(record: logging.LogRecord) -> str:
    """The pattern and not the path, which for a share link is the secret."""
    match = getattr(getattr(record, "request", None), "resolver_match", None)
    return f"/{match.route}" if match else "(no route)"
