"""What the fault tests share: steady traffic, and a look inside a real server."""

import http.client
import sqlite3
import threading
import uuid
from collections import Counter
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta

import psutil
import psycopg

from tests.servers import wait_for

QUICK = {"MANYARM_TICK_SECONDS": 1, "MANYARM_LEASE_SECONDS": 3}
WEB_ONLY = ("--only", "web")
ARMS = ("control", "green", "blue")
MOST_VISITS = 20_000


def connect(server):
    if url := server.environment.get("DATABASE_URL"):
        return closing(psycopg.connect(url, autocommit=True))
    path = server.folder / "data/manyarm.sqlite3"
    return closing(sqlite3.connect(path, timeout=60, isolation_level=None))


def query(server, sql):
    with connect(server) as connection:
        cursor = connection.execute(sql)
        return cursor.fetchall() if cursor.description else None


def count(server, table, where="true"):
    return query(server, f"SELECT COUNT(*) FROM experiments_{table} WHERE {where}")[0][0]


def make_updates_due(server):
    """As if every experiment had started two days ago, and its update were still to do."""
    start = datetime.now(UTC) - timedelta(days=2)
    query(server, f"UPDATE experiments_experiment SET started_at = '{start:%Y-%m-%d %H:%M:%S}'")


def child(server, role):
    word = {"web": "manyarm.web", "worker": "worker", "scheduler": "beat"}[role]

    def find():
        with suppress(psutil.Error):
            children = psutil.Process(server.process.pid).children()
            return next((one for one in children if word in " ".join(one.cmdline()).split()), None)

    return wait_for(find, f"the {role} process")


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


class Traffic:
    """Visitors who are assigned and then buy, retrying as an SDK would."""

    def __init__(self, server, padding=0):
        self.server, self.key = server, server.key()
        self.padding = {"padding": uuid.uuid4().hex * (padding // 32)}
        self.told, self.recorded, self.statuses = {}, set(), Counter()
        self._stopping = threading.Event()
        self._threads = [threading.Thread(target=self._visit) for _ in range(4)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        for thread in self._threads:
            thread.join()

    def flows(self, visits=40):
        goal = len(self.recorded) + visits
        wait_for(lambda: len(self.recorded) >= goal, "traffic to flow")

    def is_refused(self):
        before = self.statuses[503]
        wait_for(lambda: self.statuses[503] >= before + 8, "callers to be told to retry")

    def check(self, statuses):
        """All that was acknowledged is stored once, and each unit keeps the arm it was told."""
        assert set(self.statuses) <= statuses, self.server.log
        rows = query(self.server, "SELECT unit, arm FROM experiments_assignment")
        stored = {unit: ARMS[arm] for unit, arm in rows}
        assert len(stored) == len(rows)
        assert self.told.items() <= stored.items()
        bought = Counter(
            u for (u,) in query(self.server, "SELECT unit FROM experiments_observation")
        )
        assert self.recorded <= bought.keys()
        assert set(bought.values()) == {1}
        asked = [{"experiment": "checkout", "unit": unit} for unit in self.told][-10_000:]
        again = self.server.api("assign/batch", {"requests": asked})["assignments"]
        assert [reply["arm"] for reply in again] == [self.told[one["unit"]] for one in asked]

    def _visit(self):
        for _ in range(MOST_VISITS):
            unit = uuid.uuid4().hex
            if not (reply := self._send("assign", {"experiment": "checkout", "unit": unit})):
                return
            self.told[unit] = reply["arm"] if reply["enrolled"] else reply["reason"]
            item = {"id": unit, "unit": unit, "event": "purchase", "properties": self.padding}
            if not self._send("observations", {"observations": [item]}):
                return
            self.recorded.add(unit)

    def _send(self, route, body):
        while not self._stopping.wait(0.005):
            try:
                status, reply = self.server.request("POST", f"/api/v1/{route}", body, self.key)
            except (OSError, http.client.HTTPException):
                status = "no reply"
            self.statuses[status] += 1
            if status == 200:
                return reply
            self._stopping.wait(0.05)
