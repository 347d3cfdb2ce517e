"""Dumping and loading one installation's tables, in a database that others may share."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from django.db import connection
from psycopg import pq, sql
from psycopg.conninfo import make_conninfo

from experiments.errors import Refused

from . import presence

VISIBLE_TABLES = """
    SELECT relname, nspname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relname = ANY(%s) AND pg_table_is_visible(pg_class.oid)
"""
CREATE_TABLE = re.compile(rb'CREATE TABLE ("(?:[^"]|"")+"|[^."]+)\.')
NO_TIMEOUT = re.compile(rb"SET (\w+_timeout) = 0;")


def dump(tables: list[str], path: Path) -> None:
    chosen = [f"--table={_quoted(schema, table)}" for table, schema in _schemas(tables).items()]
    if role := _assumed_role():
        chosen.append(f"--role={role}")
    options = ("--format=custom", "--compress=0", "--strict-names", f"--file={path}")
    _run_connected("pg_dump", *options, *chosen)


def load(path: Path, tables: list[str]) -> None:
    """Put a dump in place of these tables, in this installation's schema and no other."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT current_schema()")
        (schema,) = cursor.fetchone()
    if schema is None:
        raise Refused("The schema that search_path names does not exist. Create it first.")
    if not presence.is_alone(connection):
        raise Refused("Manyarm is using this database. Stop it on every host.")

    steps = [f"SET ROLE {_quoted(role)}"] if (role := _assumed_role()) else []
    steps.append(f"SET search_path TO {_quoted(schema)}")
    # Not `pg_restore --clean`, which would leave the tables that are newer than the backup.
    # No CASCADE, which would take other people's views and foreign keys with it.
    if ours := [table for table, home in _schemas(tables).items() if home == schema]:
        steps.append(f"DROP TABLE {', '.join(_quoted(schema, table) for table in ours)}")

    as_dumped, script = path.with_suffix(".dumped"), path.with_suffix(".sql")
    options = ("--no-owner", "--no-privileges", "--no-tablespaces", f"--file={as_dumped}")
    _run(["pg_restore", *options, str(path)], {})
    path.unlink()
    with as_dumped.open("rb") as source, script.open("wb") as target:
        target.writelines(_portable(source))
    all_or_nothing = ("--no-psqlrc", "--single-transaction", "--set=ON_ERROR_STOP=1")
    commands = [f"--command={step}" for step in steps]
    _run_connected("psql", *all_or_nothing, *commands, f"--file={script}")


def _portable(script: Iterable[bytes]) -> Iterator[bytes]:
    """pg_restore's script without the schemas that it came from, and fit for an older server."""
    qualifiers: set[bytes] = set()
    in_rows = False
    for line in script:
        if in_rows:
            in_rows = line != b"\\.\n"
            yield line
        elif timeout := NO_TIMEOUT.match(line):  # a newer client knows more of them
            yield b"SELECT set_config(name, '0', false) FROM pg_settings "
            yield b"WHERE name = '%s';\n" % timeout[1]
        elif not line.startswith(b"SELECT pg_catalog.set_config('search_path'"):
            if table := CREATE_TABLE.match(line):
                qualifiers |= {table[1], table[1].replace(b"'", b"''")}
            for qualifier in qualifiers:
                line = re.sub(rb"(?<=[ '(])%s\." % re.escape(qualifier), b"", line)
            in_rows = line.startswith(b"COPY ")
            yield line


def _schemas(tables: list[str]) -> dict[str, str]:
    with connection.cursor() as cursor:
        cursor.execute(VISIBLE_TABLES, [tables])
        return dict(cursor.fetchall())


def _quoted(*names: str) -> str:
    return sql.Identifier(*names).as_string()


def _assumed_role() -> str | None:
    return connection.settings_dict["OPTIONS"].get("assume_role")


def _run_connected(program: str, *options: str) -> None:
    """With all that Django connects by. Passwords stay off the command line, which anyone sees."""
    keywords = {option.keyword.decode() for option in pq.Conninfo.get_defaults()}
    given = connection.get_connection_params()
    target = {name: value for name, value in given.items() if name in keywords}
    secrets = {"PGPASSWORD": str(target.pop("password"))} if "password" in target else {}
    with tempfile.NamedTemporaryFile("w") as services:
        if "sslpassword" in target:  # it has no environment variable
            if "service" in target:
                raise Refused("Move sslpassword from DATABASE_URL to the service's file.")
            print("[manyarm]", f"sslpassword={target.pop('sslpassword')}", sep="\n", file=services)
            services.flush()
            secrets |= {"PGSERVICEFILE": services.name, "PGSERVICE": "manyarm"}
        _run([program, "--no-password", *options, f"--dbname={make_conninfo(**target)}"], secrets)


def _run(command: list[str], environment: dict[str, str]) -> None:
    if shutil.which(command[0]) is None:
        raise Refused(
            f"{command[0]} is not installed. Install PostgreSQL's client programs, "
            "of the server's version or a later one."
        )
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        raise Refused(f"{command[0]} failed: {done.stderr.strip()[-1000:]}")
