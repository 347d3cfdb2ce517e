"""Backup and restore where two installations share one PostgreSQL database."""

import os
import shutil
from types import SimpleNamespace
from urllib.parse import quote

import psycopg
import pytest

from tests.postgres import Postgres
from tests.servers import Server

pytestmark = pytest.mark.faults
STAGING = '"Staging area"'
LOOKS_LIKE_SQL = "COPY public.auth_group 'public.x' SET lock_timeout = 0;"


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """Production, its backup, and a staging whose address is all in the URL's options."""
    folder = tmp_path_factory.mktemp("shared")
    with Postgres() as cluster, psycopg.connect(cluster.url, autocommit=True) as database:
        options = quote('-c search_path="Staging\\ area",public')
        address = f"host=127.0.0.1&port={cluster.port}&user=manyarm&sslpassword=unused"
        url = f"postgres:///postgres?{address}&options={options}"
        production = Server(folder / "production", DATABASE_URL=cluster.url)
        production.command("migrate")
        database.execute("INSERT INTO auth_group (name) VALUES (%s)", [LOOKS_LIKE_SQL])
        production.command("backup", folder / "backup.zip")
        database.execute(f"INSERT INTO auth_group (name) VALUES ('later'); CREATE SCHEMA {STAGING}")
        yield SimpleNamespace(
            database=database,
            production=production,
            staging=Server(folder / "staging", DATABASE_URL=url),
            backup=folder / "backup.zip",
        )


def groups(shared, schema):
    return {name for (name,) in shared.database.execute(f"SELECT name FROM {schema}.auth_group")}


def test_staging_restores_and_backs_up_its_own_schema_alone(shared, tmp_path):
    in_production = groups(shared, "public")
    shared.staging.command("restore", shared.backup, "--replace")
    assert groups(shared, STAGING) == in_production - {"later"}
    shared.database.execute(f"INSERT INTO {STAGING}.auth_group (name) VALUES ('staged')")
    shared.staging.command("backup", tmp_path / "staging.zip")
    shared.database.execute(f"INSERT INTO {STAGING}.auth_group (name) VALUES ('lost')")

    # As the client of PostgreSQL 17 writes a setting that older servers do not know.
    newer = tmp_path / "pg_restore"
    newer.write_text(
        f'#!/bin/sh\n{shutil.which("pg_restore")} "$@" || exit\n'
        'for word; do case $word in --file=*) echo "SET novel_timeout = 0;" >>"${word#*=}";; esac\n'
        "done\n"
    )
    newer.chmod(0o700)
    shared.staging.environment["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    shared.staging.command("restore", tmp_path / "staging.zip", "--replace")
    assert groups(shared, STAGING) == in_production - {"later"} | {"staged"}
    assert groups(shared, "public") == in_production


def test_a_restore_is_refused_while_its_own_installation_is_connected(shared):
    code = f"""
import subprocess, sys
from django.db import connection
connection.ensure_connection()
command = [sys.executable, "-P", "-m", "manyarm", "restore", {str(shared.backup)!r}, "--replace"]
print(subprocess.run(command, capture_output=True, text=True).stderr)
"""
    assert "Stop it on every host" in shared.production.python(code)
    assert "later" in groups(shared, "public")


def test_a_restore_does_not_drop_what_others_built_on_the_tables(shared):
    shared.database.execute("CREATE VIEW dashboard AS SELECT name FROM auth_group")
    done = shared.production.command("restore", shared.backup, "--replace", check=False)
    shared.database.execute("DROP VIEW dashboard")
    assert "view dashboard depends" in done.stderr
    assert "later" in groups(shared, "public")
