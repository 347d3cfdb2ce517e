"""The kinds of database, and how each is made to only read, and to give up in time."""

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from glob import glob
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import URL, Connection, NullPool, create_engine

CONNECT_SECONDS = 10
_PARQUET_PATH = re.compile(r"""['"]([^'":]+\.parquet)['"]""")


class Terms(NamedTuple):
    """What a session is opened for."""

    query: str
    seconds: int
    time_zone: str  # a name that Python knows, and so safe between quotation marks


@dataclass(frozen=True)
class Database:
    name: str
    driver: str  # what a bare scheme in a URL stands for
    extra: str | None
    open: Callable[[URL, Terms], AbstractContextManager[Connection]]


@contextmanager
def _connected(url: URL, *statements: str, **arguments: Any) -> Iterator[Connection]:
    """The operator's URL has the last word on `arguments`. Nothing is ever committed."""
    defaults = {name: value for name, value in arguments.items() if name not in url.query}
    with create_engine(url, poolclass=NullPool, connect_args=defaults).connect() as connection:
        # With no parameters, drivers leave a query's % and : as they are.
        connection.execution_options(no_parameters=True)
        for statement in statements:
            connection.exec_driver_sql(statement)
        yield connection


@contextmanager
def _interrupted(connection: Connection, seconds: int) -> Iterator[None]:
    """For a database that runs in this process, and has no time limit of its own."""
    driver: Any = connection.connection.driver_connection
    timer = threading.Timer(seconds, driver.interrupt)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def _postgresql(url: URL, terms: Terms) -> AbstractContextManager[Connection]:
    return _connected(
        url,
        "SET TRANSACTION READ ONLY",
        f"SET LOCAL statement_timeout = '{terms.seconds}s'",
        f"SET LOCAL TimeZone = '{terms.time_zone}'",
        "SET LOCAL DateStyle = ISO",
        connect_timeout=CONNECT_SECONDS,
        keepalives_idle=30,
        client_encoding="utf8",
        application_name="Manyarm",
    )


@contextmanager
def _mysql(url: URL, terms: Terms) -> Iterator[Connection]:
    patience = {"connect_timeout": CONNECT_SECONDS, "read_timeout": terms.seconds + CONNECT_SECONDS}
    with _connected(url, "SET time_zone = '+00:00'", **patience) as connection:
        if getattr(connection.dialect, "is_mariadb", False):
            connection.exec_driver_sql(f"SET max_statement_time = {terms.seconds}")
        else:
            connection.exec_driver_sql(f"SET max_execution_time = {1000 * terms.seconds}")
        connection.exec_driver_sql("START TRANSACTION READ ONLY")
        yield connection.execution_options(stream_results=True)


@contextmanager
def _sqlite(url: URL, terms: Terms) -> Iterator[Connection]:
    file = Path(url.database or "").absolute().as_uri()
    read_only = url.set(database=file, query={"mode": "ro", "uri": "true"})
    with _connected(read_only) as connection, _interrupted(connection, terms.seconds):
        yield connection


@contextmanager
def _duckdb(url: URL, terms: Terms) -> Iterator[Connection]:
    """Left alone, a query could read any file here, such as our secret key, or call any host.

    It may read the Parquet files that it or a view names, and the URL's `folder`.
    """
    in_memory = url.set(database=":memory:").difference_update_query(["folder"])
    with _connected(in_memory, f"SET TimeZone = '{terms.time_zone}'") as connection:
        run = connection.exec_driver_sql
        if url.database not in (None, "", ":memory:"):
            run(f"ATTACH {_literal(str(url.database))} AS source_database (READ_ONLY)")
            run("USE source_database")
        views = run("SELECT sql FROM duckdb_views() WHERE NOT internal").scalars()
        named = _PARQUET_PATH.findall("\n".join([terms.query, *views]))
        files = [*named, *(file for pattern in named for file in glob(pattern, recursive=True))]
        folders = url.normalized_query.get("folder", ())
        run(f"SET allowed_paths = [{', '.join(map(_literal, files))}]")
        run(f"SET allowed_directories = [{', '.join(map(_literal, folders))}]")
        run("SET enable_external_access = false")
        run("SET lock_configuration = true")
        with _interrupted(connection, terms.seconds):
            yield connection


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


@contextmanager
def _clickhouse(url: URL, terms: Terms) -> Iterator[Connection]:
    """A user whose profile is read-only may not say so again, and at level 1 may set nothing."""
    seconds = terms.seconds + CONNECT_SECONDS
    with _connected(url, connect_timeout=CONNECT_SECONDS, send_receive_timeout=seconds) as opened:
        level = opened.exec_driver_sql("SELECT toUInt8(getSetting('readonly'))").scalar()
        driver: Any = opened.connection.driver_connection
        if level != 1:
            driver.client.set_client_setting("max_execution_time", terms.seconds)
        if level == 0:
            driver.client.set_client_setting("readonly", 1)
        yield opened


@contextmanager
def _bigquery(url: URL, terms: Terms) -> Iterator[Connection]:
    """It has no read-only session. A subquery, which is all that a source gives, cannot write."""
    with _connected(url) as connection:
        from google.cloud.bigquery import QueryJobConfig

        job = QueryJobConfig(job_timeout_ms=1000 * terms.seconds)
        # The dialect passes a job's settings on only where a statement may have parameters.
        yield connection.execution_options(job_config=job, no_parameters=False)


def _snowflake(url: URL, terms: Terms) -> AbstractContextManager[Connection]:
    """It has no read-only session either."""
    return _connected(
        url,
        f"ALTER SESSION SET STATEMENT_TIMEOUT_IN_SECONDS = {terms.seconds}",
        f"ALTER SESSION SET TIMEZONE = '{terms.time_zone}'",
        login_timeout=3 * CONNECT_SECONDS,
    )


_POSTGRESQL = Database("PostgreSQL", "postgresql+psycopg", None, _postgresql)
_MYSQL = Database("MySQL", "mysql+pymysql", "mysql", _mysql)
_CLICKHOUSE = Database("ClickHouse", "clickhousedb", "clickhouse", _clickhouse)
# By a URL's scheme, less any driver after a plus sign.
DATABASES = {
    "postgresql": _POSTGRESQL,
    "postgres": _POSTGRESQL,
    "mysql": _MYSQL,
    "mariadb": _MYSQL,
    "sqlite": Database("SQLite", "sqlite", None, _sqlite),
    "duckdb": Database("DuckDB", "duckdb", "duckdb", _duckdb),
    "clickhouse": _CLICKHOUSE,
    "clickhousedb": _CLICKHOUSE,
    "bigquery": Database("BigQuery", "bigquery", "bigquery", _bigquery),
    "snowflake": Database("Snowflake", "snowflake", "snowflake", _snowflake),
}
