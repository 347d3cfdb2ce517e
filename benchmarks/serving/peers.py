"""Starting the product and its peers, each with one four-arm experiment for one country."""

import json
import os
import sqlite3
import subprocess
import sys
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psycopg

from tests.postgres import Postgres
from tests.servers import ROOT, Server, free_port, listening, scratch_database, wait_for

from .load import Target

ARMS = ("control", "green", "blue", "red")
TARGETING = {
    "match": "all",
    "conditions": [{"attribute": "country", "operator": "equals", "value": "DE"}],
}
UNLEASH = Path(__file__).with_name("unleash")


@dataclass(frozen=True)
class Peer(Target):
    database: str = ""
    tables: str = ""

    def stored(self) -> int:
        """Rows of assignments and observations, read from the database itself."""
        on_sqlite = self.database.startswith("sqlite:///")
        connect: Any = sqlite3.connect if on_sqlite else psycopg.connect
        with closing(connect(self.database.removeprefix("sqlite:///"))) as connection:
            return sum(
                connection.execute(f"SELECT count(*) FROM {self.tables}_{table}").fetchone()[0]
                for table in ("assignment", "observation")
            )


@contextmanager
def manyarm(folder: Path, postgres: Postgres | None) -> Iterator[tuple[Peer, Server]]:
    """As shipped: `manyarm serve`, called with a public key."""
    with ExitStack() as stack:
        url = stack.enter_context(scratch_database(postgres.url)) if postgres else ""
        server = stack.enter_context(Server(folder, DATABASE_URL=url))
        server.launch("bench", ARMS, targeting=TARGETING)
        pids = [server.process.pid, *([postgres.pid] if postgres else [])]
        database = url or f"sqlite:///{folder}/data/manyarm.sqlite3"
        authorization = f"Bearer {server.key('client')}"
        yield Peer(server.port, authorization, pids, database, "experiments"), server


@contextmanager
def stock(folder: Path, postgres: Postgres | None) -> Iterator[Peer]:
    with ExitStack() as stack:
        url, port = f"sqlite:///{folder}/stock.sqlite3", free_port()
        if postgres:
            url = stack.enter_context(scratch_database(postgres.url))
        environment = os.environ | {
            "DATABASE_URL": url,
            "DJANGO_SETTINGS_MODULE": "benchmarks.serving.stock.settings",
        }
        migrate = ["django", "migrate", "--run-syncdb", "--skip-checks", "-v0"]
        subprocess.run([sys.executable, "-m", *migrate], env=environment, cwd=ROOT, check=True)
        gunicorn = [
            *(sys.executable, "-m", "gunicorn", "django.core.wsgi:get_wsgi_application()"),
            *("--bind", f"127.0.0.1:{port}", "--workers", str(os.cpu_count())),
        ]
        pid = stack.enter_context(_running(gunicorn, environment, ROOT, port))
        yield Peer(port, "none", [pid, *([postgres.pid] if postgres else [])], url, "stock")


@contextmanager
def unleash(postgres: Postgres) -> Iterator[Peer]:
    if not (UNLEASH / "node_modules").exists():
        subprocess.run(
            ["npm", "install", "--no-package-lock", "--ignore-scripts"], cwd=UNLEASH, check=True
        )
    port, admin, frontend = free_port(), "*:*.benchmark", "default:development.benchmark"
    with scratch_database(postgres.url) as url:
        environment = os.environ | {
            "NODE_ENV": "production",
            "DATABASE_URL": url,
            "DATABASE_SSL": "false",
            "HTTP_HOST": "127.0.0.1",
            "HTTP_PORT": str(port),
            "CHECK_VERSION": "false",
            "SEND_TELEMETRY": "false",
            "INIT_ADMIN_API_TOKENS": admin,
            "INIT_FRONTEND_API_TOKENS": frontend,
        }
        command = ["node", "node_modules/unleash-server/dist/server.js"]

        def call(path: str, token: str, body: Any = None) -> Any:
            request = urllib.request.Request(
                f"http://127.0.0.1:{port}/api/{path}",
                None if body is None else json.dumps(body).encode(),
                {"Authorization": token, "Content-Type": "application/json"},
            )
            with urllib.request.urlopen(request) as response:
                return json.loads(response.read() or "null")

        def serves_a_variant() -> bool:
            with suppress(OSError, IndexError):
                toggles = call("frontend?userId=1&properties[country]=DE", frontend)["toggles"]
                return toggles[0]["variant"]["name"] in ARMS
            return False

        with _running(command, environment, UNLEASH, port) as pid:
            features = "admin/projects/default/features"
            call(features, admin, {"name": "bench"})
            sticky = {"stickiness": "userId"}
            strategy = {
                "name": "flexibleRollout",
                "parameters": sticky | {"rollout": "100", "groupId": "bench"},
                "constraints": [{"contextName": "country", "operator": "IN", "values": ["DE"]}],
                "variants": [
                    sticky | {"name": arm, "weight": 250, "weightType": "variable"} for arm in ARMS
                ],
            }
            call(f"{features}/bench/environments/development/strategies", admin, strategy)
            call(f"{features}/bench/environments/development/on", admin, {})
            wait_for(serves_a_variant, "Unleash")
            yield Peer(port, frontend, [pid, postgres.pid])


@contextmanager
def _running(
    command: list[str], environment: dict[str, str], folder: Path, port: int
) -> Iterator[int]:
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, env=environment, cwd=folder, stdout=quiet, stderr=quiet) as peer:
        try:
            wait_for(lambda: peer.poll() is not None or listening(port), command[0], 240)
            assert peer.poll() is None, f"{command} ended"
            yield peer.pid
        finally:
            peer.terminate()
