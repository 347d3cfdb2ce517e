"""Making an installation ready: its tables and its first administrator."""

import fcntl
import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.db import OperationalError, connection
from django.db.migrations.executor import MigrationExecutor

FIRST_USER = "admin"
_MIGRATION_LOCK = 0x4D696772


def prepare_tables() -> None:
    """Bring the tables up to date. Any number of processes may call this at once."""
    try:
        connection.ensure_connection()
    except OperationalError as error:
        raise ImproperlyConfigured(
            f"Cannot reach the database: {str(error).strip()}\nCheck DATABASE_URL."
        ) from error
    with _alone():
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            call_command("migrate", interactive=False, verbosity=0, skip_checks=True)


def create_first_administrator() -> str | None:
    """The random password, if there was no user yet."""
    with _alone():
        if User.objects.exists():
            return None
        password = secrets.token_hex(10)
        User.objects.create_superuser(FIRST_USER, password=password)
        return password


@contextmanager
def _alone() -> Iterator[None]:
    if connection.vendor == "sqlite":
        with open(settings.MANYARM_DATA_DIR / "setup.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
        return
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(%s)", [_MIGRATION_LOCK])
        try:
            yield
        finally:
            cursor.execute("SELECT pg_advisory_unlock(%s)", [_MIGRATION_LOCK])
