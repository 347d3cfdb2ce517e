"""A real `manyarm serve` on loopback, with its own data directory and database.

It runs on PostgreSQL when DATABASE_URL is set, as the other tests do.
"""

import json
import os
import re
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
import uuid
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import psycopg

ROOT = Path(__file__).resolve().parents[1]
SOURCES = (".", "platform", "sdk/python/manyarm_sdk/shared")
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(condition, what="the condition", seconds=90):
    """The condition's first true value. The limit is only there to end a broken test."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return value


@contextmanager
def scratch_database(url):
    """The URL of a new, empty database on the same PostgreSQL server."""
    name = f"manyarm_{uuid.uuid4().hex}"
    maintenance = urlsplit(url)._replace(path="/postgres").geturl()
    with psycopg.connect(maintenance, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    try:
        yield urlsplit(url)._replace(path=f"/{name}").geturl()
    finally:
        with psycopg.connect(maintenance, autocommit=True) as connection:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def redis_server(folder, port=None):
    """The URL of a Redis of the test's own."""
    port = port or free_port()
    options = ["--bind", "127.0.0.1", "--port", str(port), "--save", "", "--dir", str(folder)]
    with subprocess.Popen(["redis-server", *options], stdout=subprocess.DEVNULL) as process:
        try:
            wait_for(lambda: listening(port), "Redis")
            yield f"redis://127.0.0.1:{port}/0"
        finally:
            process.kill()


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@cache
def migrated_file():
    """The bytes of an SQLite database that has its tables and nothing else."""
    with tempfile.TemporaryDirectory() as folder:
        server = Server(folder, DATABASE_URL="")
        server.command("migrate")
        with closing(sqlite3.connect(server.sqlite_path)) as database:
            return database.serialize()


class Server:
    """Use as a context manager. Keyword arguments are environment variables.

    `arguments` go to `serve`: ("--only", "web") starts much sooner.
    """

    def __init__(self, folder, arguments=(), **environment):
        self.folder, self.arguments, self.port = Path(folder), arguments, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log_path = self.folder / "serve.log"
        self.sqlite_path = self.folder / "data" / "manyarm.sqlite3"
        self.folder.mkdir(parents=True, exist_ok=True)
        self._cleanup = ExitStack()
        self._keys = {}
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("MANYARM_")}
        self.environment = inherited | {
            "DJANGO_SETTINGS_MODULE": "manyarm.settings",
            "MANYARM_DATA_DIR": str(self.folder / "data"),
            "PYTHONPATH": os.pathsep.join(str(ROOT / folder) for folder in SOURCES),
        }
        if os.environ.get("DATABASE_URL") and "DATABASE_URL" not in environment:
            database = scratch_database(os.environ["DATABASE_URL"])
            environment["DATABASE_URL"] = self._cleanup.enter_context(database)
        self.environment |= {name: str(value) for name, value in environment.items()}

    def __enter__(self):
        if not (self.environment.get("DATABASE_URL") or self.sqlite_path.parent.exists()):
            self.sqlite_path.parent.mkdir(mode=0o700)
            self.sqlite_path.write_bytes(migrated_file())  # migrating takes seconds
        self._cleanup.callback(self._kill)
        try:
            self.start()
        except BaseException:
            self._cleanup.close()
            raise
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def start(self):
        with self.log_path.open("a") as log:
            self.process = subprocess.Popen(
                self._manyarm("serve", "--port", self.port, *self.arguments),
                env=self.environment,
                stdout=log,
                stderr=log,
            )
        wait_for(self.ready, "the server")

    def ready(self):
        assert self.process.poll() is None, self.log
        try:
            return self.request("GET", "/healthz", key="")[0] == 200
        except OSError:
            return False

    def stop(self):
        self.process.terminate()
        self.process.wait(30)

    def _kill(self):
        """Seconds quicker than `stop`, for when nothing more is wanted of it."""
        if self.process.poll() is None:
            supervisor = psutil.Process(self.process.pid)
            supervisor.suspend()  # or it could start a child that is not on the list
            for process in [*supervisor.children(recursive=True), supervisor]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        self.process.wait()

    @property
    def log(self):
        return self.log_path.read_text()

    @property
    def password(self):
        """That of the user `admin`."""
        return re.search(r"password: +(\S+)", self.log)[1]

    def command(self, *arguments, check=True):
        done = subprocess.run(
            self._manyarm(*arguments), env=self.environment, capture_output=True, text=True
        )
        assert not check or done.returncode == 0, done.stderr
        return done

    def python(self, code):
        """Run code against this installation, and give what it printed."""
        return self.command("shell", "--no-imports", "-c", code).stdout.strip()

    def key(self, scope="admin"):
        if scope not in self._keys:
            self._keys[scope] = self.command("create_key", scope, "--scope", scope).stdout.strip()
        return self._keys[scope]

    def request(self, method, path, body=None, key=None, headers=()):
        """The status and the decoded JSON. The key is an admin key unless one is given."""
        request = urllib.request.Request(
            self.url + path,
            body if body is None or isinstance(body, bytes) else json.dumps(body).encode(),
            {"Authorization": f"Bearer {self.key() if key is None else key}", **dict(headers)},
            method=method,
        )
        try:
            response = _direct.open(request, timeout=60)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return response.status, json.loads(response.read() or "null")

    def api(self, path, body=None, method="POST"):
        """The reply of a route under /api/v1/ that must succeed."""
        status, reply = self.request(method, f"/api/v1/{path}", body)
        assert status < 300, (status, reply)
        return reply

    def launch(self, key, arms=("control", "green"), event="purchase", kind="conversion", **values):
        """Create and start an experiment, with a metric of the same key."""
        self.api("metrics", {"key": key, "name": key, "event": event, "kind": kind})
        arms = [{"key": arm} if isinstance(arm, str) else arm for arm in arms]
        defaults = {"key": key, "name": key, "metric": key, "practical_difference": 0.01}
        self.api("experiments", defaults | {"arms": arms} | values)
        return self.api(f"experiments/{key}/start")

    def _manyarm(self, *arguments):
        return [sys.executable, "-P", "-m", "manyarm", *map(str, arguments)]
