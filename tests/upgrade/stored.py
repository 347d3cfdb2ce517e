"""Opening a folder of stored data with one version's code, each step in a process of its own.

A folder holds `backup.zip`, some bundles, `known.json` (the keys, links and ids that its users
would have) and `answers.json.xz` (what the release said). `xzcat` reads the last.
"""

import json
import lzma
import os
import subprocess
import sys
import tempfile
import zipfile
from contextlib import ExitStack, contextmanager
from datetime import datetime, timedelta
from pathlib import Path

import time_machine

from tests.postgres import Postgres
from tests.servers import ROOT, scratch_database

from . import questions, story
from .installation import HOST, UPGRADE, manyarm, started

DATA = Path(__file__).parent / "data"
DATABASES = ("sqlite", "postgresql")


class Place:
    """An empty data directory and database, and the checkout whose code runs there."""

    def __init__(self, code, home, database_url):
        self.code, self.home, self.database_url = code, home, database_url

    def run(self, step, folder):
        """One of `STEPS`, and what it gave."""
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("MANYARM_", "CELERY_"))
        }
        environment = inherited | {
            "PYTHONPATH": os.pathsep.join(map(str, [self.code, self.code / "platform", ROOT])),
            "DJANGO_SETTINGS_MODULE": "manyarm.settings",
            "DATABASE_URL": self.database_url,
            "EMAIL_URL": "smtp://mail.example",
            "MANYARM_DATA_DIR": str(self.home),
            "MANYARM_LOG_LEVEL": "error",
            "MANYARM_RETENTION_DAYS": "30",
            "MANYARM_URL": f"http://{HOST}",
        }
        command = [sys.executable, "-P", "-m", __name__, step, folder]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def lay_out(self, folder):
        """Put the data where the release left them, with no help from Manyarm."""
        with zipfile.ZipFile(folder / "backup.zip") as backup:
            backup.extract("secret_key", self.home)
            database = Path(backup.extract("database", self.home))
        if self.database_url:
            options = ["--no-owner", "--no-privileges", "--dbname", self.database_url]
            subprocess.run(["pg_restore", *options, database], check=True)
        else:
            database.rename(self.home / "manyarm.sqlite3")


@contextmanager
def empty_place(code, database):
    with ExitStack() as stack:
        url = ""
        if database == "postgresql":
            server = os.environ.get("DATABASE_URL") or stack.enter_context(Postgres()).url
            url = stack.enter_context(scratch_database(server))
        yield Place(code, Path(stack.enter_context(tempfile.TemporaryDirectory())), url)


def open_in_place(code, folder):
    with empty_place(code, folder.name) as place:
        place.lay_out(folder)
        return place.run("ask", folder)


def open_backup(code, folder):
    with empty_place(code, folder.name) as place:
        place.run("restore", folder)
        return place.run("ask", folder)


def open_bundles(code, folder):
    with empty_place(code, folder.name) as place:
        return place.run("ask bundles", folder)


def read_answers(folder):
    return json.loads(lzma.decompress((folder / "answers.json.xz").read_bytes()))


def write_answers(folder, answers):
    text = json.dumps(answers, ensure_ascii=False, indent=1)
    (folder / "answers.json.xz").write_bytes(lzma.compress(text.encode()))


def _known(folder):
    return json.loads((folder / "known.json").read_text())


def _restore(folder):
    with time_machine.travel(UPGRADE, tick=False):
        return manyarm("restore", folder / "backup.zip")


def _read_state(folder):
    """Only today's code can answer: these are columns and rows that migrations fill."""
    with started(UPGRADE):
        from experiments.models import (
            Arm,
            Conflict,
            Experiment,
            Installation,
            LinkedId,
            PasswordRequest,
            Pause,
        )
        from experiments.models.imports import Import
        from experiments.transfer.imports import why_not_undone

        pauses = Pause.objects.order_by("experiment__key")
        expired = Experiment.objects.exclude(expired_at=None)
        requests = PasswordRequest.objects.values_list("user__username", "requested_at")
        arms = Arm.objects.values_list("key", flat=True)
        return {
            "pauses": list(pauses.values_list("experiment__key", "started_at", "ended_at")),
            "erasures": dict(Experiment.objects.exclude(erasures=0).values_list("key", "erasures")),
            "expired": list(expired.values_list("key", "expired_at")),
            "linked ids": sorted(LinkedId.objects.values_list("unit", flat=True)),
            "conflicts of links": Conflict.objects.filter(
                unit__in=LinkedId.objects.values("unit")
            ).count(),
            "password requests": list(requests),
            "unfinished": list(Experiment.objects.filter(unfinished=True).values_list("key")),
            "an import says why it cannot be undone": [
                "0.1.0" in why_not_undone(job) for job in Import.objects.filter(state="done")
            ],
            "demo added": list(Installation.objects.values_list("demo_added_at", flat=True)),
            "arms that an update retired": list(arms.exclude(retired_by=None)),
            "arms that an update shipped": list(arms.exclude(shipped_by=None)),
        }


def _correct(folder):
    """What becomes of corrections to an order that the release stored, and of its refund."""
    known = _known(folder)
    order = known["observation"] | {"value": 1, "timestamp": None, "replace": True}
    with started(UPGRADE) as site:
        from experiments.models import Observation

        rows = Observation.objects.filter(key=order["id"]).order_by("event")
        occurred_us = rows.get().occurred_us
        accepted = {}
        for scope, event in [("client", "purchase"), ("admin", "purchase"), ("admin", "refund")]:
            site.key = manyarm("create_key", scope, "--scope", scope)
            receipt = site.post("observations", {"observations": [order | {"event": event}]})
            accepted[f"{event} by {scope}"] = receipt["accepted"]
        stored = [[row.event, row.value, row.occurred_us == occurred_us] for row in rows]
        return {"accepted": accepted, "stored": stored}


def _go_on_by_the_minute(folder):
    """A test of the release's runs on, while its new periods fold and its new snapshots thin."""
    with started(UPGRADE) as site:
        from experiments.models import Activity, Experiment, Period, Snapshot

        def rows():
            tables = (Snapshot, Period, Activity)
            return {repr(row) for model in tables for row in model.objects.values_list()}

        before, site.key = rows(), manyarm("create_key", "admin", "--scope", "admin")
        changes = {"cadence": "minutely", "ask_first": True}
        site.call("patch", "experiments/checkout", changes)
        for step in range(25):  # each opens a period
            site.call("patch", "experiments/checkout", {"control_share": 0.3 + step / 1000})
        for minutes in (1, 2, 3, 3 * 24 * 60):
            site.clock.move_to(UPGRADE + timedelta(minutes=minutes))
            site.assign([{"experiment": "checkout", "unit": f"new-{minutes}"}])
            manyarm("recompute", "checkout")
        checkout = Experiment.objects.get(key="checkout")
        return {
            "lost or changed": len(before - rows()),
            "thinned": checkout.unkept_updates > 0,
            "folded": checkout.periods.exclude(fold=None).exists(),
        }


STEPS = {
    "go on by the minute": _go_on_by_the_minute,
    "correct": _correct,
    "store": story.store,
    "restore": _restore,
    "read state": _read_state,
    "ask": lambda folder: questions.ask_installation(_known(folder)),
    "ask bundles": lambda folder: questions.ask_bundles(_known(folder), folder),
}

if __name__ == "__main__":
    print(json.dumps(STEPS[sys.argv[1]](Path(sys.argv[2])), default=datetime.isoformat))
