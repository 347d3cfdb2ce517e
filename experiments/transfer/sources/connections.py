"""Opening a connection that the operator has named, with no credential in any error."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import quote, quote_plus

from django.conf import settings
from sqlalchemy import URL, Connection, make_url
from sqlalchemy.exc import ArgumentError, NoSuchModuleError

from .databases import DATABASES, Database, Terms
from .errors import SourceError

MAX_ERROR_LENGTH = 2_000
_IS_SECRET = re.compile("pass|pwd|secret|token|key|credentials", re.IGNORECASE).search


@contextmanager
def connect(name: str, terms: Terms) -> Iterator[Connection]:
    """Whatever fails inside is raised as a SourceError, in the database's own words."""
    database, url = _find(name)
    began = time.monotonic()
    try:
        with database.open(url, terms) as connection:
            yield connection
    except (NoSuchModuleError, ImportError):
        raise SourceError(
            f"The driver for {database.name} is not installed. Run: "
            f"pip install 'manyarm[{database.extra}]'"
        ) from None
    except SourceError:
        raise
    except Exception as error:  # drivers share no base class, and some raise plain ones
        words = _without_secrets(str(getattr(error, "orig", None) or error), url)
        text = f"{database.name} says: {words.strip()[:MAX_ERROR_LENGTH]}".replace("\0", "")
        if time.monotonic() - began >= terms.seconds:
            text = f"The query ran past its time limit of {terms.seconds:,} s. {text}"
        raise SourceError(text) from None


def _find(name: str) -> tuple[Database, URL]:
    variable = f"MANYARM_SOURCE_{name.upper()}"
    if name not in settings.MANYARM_CONNECTIONS:
        raise SourceError(f"{variable} is not set here. Set it for every process, and restart.")
    text = settings.MANYARM_CONNECTIONS[name]
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        url = None
    # Part of a password with a bare @ would be taken for the host, and shown in the error.
    if url is None or (url.password and text.count("@") > 1 + _in_user(url)):
        raise SourceError(
            f"{variable} must look like postgresql://user:password@host/name, with any @ / or # "
            "in the password percent-encoded."
        )
    if (database := DATABASES.get(url.get_backend_name())) is None:
        raise SourceError(f"{variable} must start with one of {', '.join(DATABASES)}.")
    return database, url.set(drivername=database.driver)


def _in_user(url: URL) -> int:
    return (url.username or "").count("@")


def _without_secrets(text: str, url: URL) -> str:
    options = url.normalized_query
    secrets = [
        url.password,
        *(one for name in filter(_IS_SECRET, options) for one in options[name]),
    ]
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        for spelling in (secret, quote(secret, safe=""), quote_plus(secret)):
            text = text.replace(spelling, "***")
    return text
