"""A backup: one zip file with a consistent copy of the database, and the generated secret."""

import json
import os
import shutil
import tempfile
import zipfile
import zlib
from datetime import datetime
from pathlib import Path

from django.conf import settings
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder

from experiments.errors import Refused
from manyarm.data_directory import secret_path

from . import postgresql

FORMAT = 1
MANIFEST, DATABASE, SECRET = "manifest.json", "database", "secret_key"


def back_up(path: Path, now: datetime) -> None:
    """Safe while serving. The file appears only when it is whole, readable by its owner alone."""
    if not _tables():
        raise Refused("This database is empty. Check MANYARM_DATA_DIR and DATABASE_URL.")
    if path.exists():
        raise Refused(f"{path} exists. Choose another name.")
    manifest = {
        "format": FORMAT,
        "database": connection.display_name,
        "taken_at": now.isoformat(timespec="seconds"),
        "migrations": sorted(MigrationRecorder(connection).applied_migrations()),
    }
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        copy, draft = Path(folder, DATABASE), Path(folder, "draft")
        if connection.vendor == "sqlite":
            with connection.cursor() as cursor:
                cursor.execute("VACUUM INTO %s", [str(copy)])
        else:
            postgresql.dump(_tables(), copy)
        draft.touch(0o600)
        with draft.open("wb") as file:
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                archive.writestr(MANIFEST, json.dumps(manifest))
                archive.write(copy, DATABASE)
                if secret_path().exists():
                    archive.write(secret_path(), SECRET)
            file.flush()
            os.fsync(file.fileno())
        draft.rename(path)


def restore(path: Path, *, replace: bool) -> str:
    """All or nothing. Gives the time at which the backup was taken."""
    if not replace and _tables():
        raise Refused("This database is not empty. Add --replace to overwrite all that it holds.")
    with tempfile.TemporaryDirectory(dir=settings.MANYARM_DATA_DIR) as folder:
        copy, secret = Path(folder, DATABASE), Path(folder, SECRET)
        taken_at = _unpack(path, folder)
        if connection.vendor == "sqlite":
            _replace_sqlite_file(copy)
        else:
            postgresql.load(copy, _tables())
        connection.close()
        if secret.exists():
            secret.chmod(0o600)
            secret.replace(secret_path())
    return taken_at


def _unpack(path: Path, folder: str) -> str:
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = json.loads(archive.read(MANIFEST))
            known = MigrationLoader(None, replace_migrations=False).disk_migrations
            if manifest["format"] > FORMAT or any(
                tuple(name) not in known for name in manifest["migrations"]
            ):
                raise Refused("A newer Manyarm made this backup. Upgrade, then restore it.")
            if manifest["database"] != connection.display_name:
                raise Refused(
                    f"This is a backup of {manifest['database']}, and this installation uses "
                    f"{connection.display_name}. Check DATABASE_URL."
                )
            archive.extractall(folder, {DATABASE} | {SECRET}.intersection(archive.namelist()))
            return manifest["taken_at"]
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError):
        raise Refused(f"{path} is damaged, or `manyarm backup` did not make it.") from None


def _replace_sqlite_file(copy: Path) -> None:
    """Without opening the old one, which may be what is damaged."""
    connection.close()
    target = Path(connection.settings_dict["NAME"]).resolve()
    draft = Path(shutil.move(copy, f"{target}-restoring"))
    with draft.open("rb") as file:
        os.fsync(file.fileno())
    for journal in ("-wal", "-shm"):
        Path(f"{target}{journal}").unlink(missing_ok=True)
    draft.replace(target)


def _tables() -> list[str]:
    """Ours alone, in case the database is shared."""
    present = connection.introspection.table_names()
    ours = {*connection.introspection.django_table_names(), "django_migrations"}
    return [table for table in present if table in ours or table.startswith("experiments_")]
