"""Whether an installation's PostgreSQL tables are in use, which a restore must know.

Each connection holds a shared lock named for its schema. Counting sessions would not do: they
include a pooler's spare connections, and those of installations in other schemas.
"""

from typing import Any

from django.db.backends.base.base import BaseDatabaseWrapper

LOCK = "hashtext('manyarm in use'), hashtext(current_schema())"


def announce(connection: BaseDatabaseWrapper, **signal: Any) -> None:
    if connection.vendor == "postgresql":
        connection.connection.execute(f"SELECT pg_try_advisory_lock_shared({LOCK})")


def is_alone(connection: BaseDatabaseWrapper) -> bool:
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT pg_try_advisory_lock({LOCK})")
        return cursor.fetchone()[0]
