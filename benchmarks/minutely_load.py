"""100 minutely tests on one worker: whether it keeps up, and assignment's p99 beside it."""

import argparse
import json
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

import psutil

from tests.postgres import Postgres
from tests.servers import Server

from .assigning import ASSIGN
from .serving import load, peers

MINUTE = 60
# Each test is an hour old. They are nightly at first, so that the worker is idle.
TESTS = """
from datetime import timedelta
import numpy as np
from django.db import transaction
from django.utils import timezone
from benchmarks.update_data import settle
from experiments.design import lifecycle
from experiments.events import ingest
from experiments.models.fields import to_microseconds
from experiments.serving.assignments import AssignRequest, assign
from tests.factories import make_metric, make_running

rng, now = np.random.default_rng(0), timezone.now()
make_metric("click", window_hours=1 / 6)
plan = dict(metric="click", arms="abcde", min_days=0.25, max_days=0.25, practical_difference=0.0015)
with transaction.atomic():
    for number in range({count}):
        began = now - timedelta(hours=1, seconds=number * 60 / {count})
        test = make_running(f"story-{{number}}", began, **plan)
        for minute in range(0, 60, 2):
            moment = began + timedelta(minutes=minute)
            with lifecycle.locked(test.pk) as locked:
                lifecycle.open_period(locked, [0.2] * 5, moment)
            units = [f"{{number}}-{{minute}}-{{n}}" for n in range(2 * {units})]
            assign([AssignRequest(test.key, unit) for unit in units], to_microseconds(moment))
            clicks = [dict(unit=unit, event="click") for unit in units if rng.random() < 0.03]
            ingest.record_observations(clicks, to_microseconds(moment) + 1)
settle()
"""
SET_CADENCE = """
from experiments.models import Experiment
Experiment.objects.filter(key__startswith="story").update(cadence="{}")
"""
LAGS = """
import json
from django.utils import timezone
from experiments.models import Experiment
tests = Experiment.objects.filter(key__startswith="story", status="running")
now = timezone.now()
print(json.dumps([(now - one.checked_at).total_seconds() for one in tests if one.checked_at]))
"""


def send_readers(server: Server, count: int, units: int, turn: str) -> None:
    """A minute's readers and clicks for every test."""
    asked = [
        {"experiment": f"story-{number}", "unit": f"{turn}-{number}-{n}"}
        for number in range(count)
        for n in range(units)
    ]
    for start in range(0, len(asked), 1_000):
        batch = asked[start : start + 1_000]
        server.api("assign/batch", {"requests": batch})
        clicks = [one | {"event": "click"} for one in batch[::33]]
        server.api("observations", {"observations": clicks})


def worker_of(server: Server) -> psutil.Process:
    return next(one for one in load.family([server.process.pid]) if "worker" in one.cmdline())


def measure(folder: Path, postgres: Postgres | None, count: int, units: int, rounds: int) -> None:
    with peers.manyarm(folder, postgres) as (peer, server):
        server.python(TESTS.format(count=count, units=units))
        worker, p99s, cpu, lags = [worker_of(server).pid], {}, [], []

        def assign_for(seconds: int, name: str, turn: int) -> None:
            wait = partial(time.sleep, seconds)
            outcome = load.run(peer, "/api/v1/assign", ASSIGN, 10**7, f"{name}{turn}", 4, wait)
            assert not outcome.errors, outcome
            p99s.setdefault(name, []).append(outcome.p99_ms)

        assign_for(15, "idle", 0)
        server.python(SET_CADENCE.format("minutely"))
        time.sleep(MINUTE + 15)  # the first updates tally each test's past hour
        for turn in range(rounds):
            send_readers(server, count, units, str(turn))
            before = load.cpu_seconds(worker)
            assign_for(MINUTE, "busy", turn)
            cpu.append(load.cpu_seconds(worker) - before)
            lags += json.loads(server.python(LAGS))
        server.python(SET_CADENCE.format("nightly"))
        time.sleep(15)
        assign_for(15, "idle", 1)
    idle, busy = median(p99s["idle"]), median(p99s["busy"])
    print(
        f"| {'PostgreSQL' if postgres else 'SQLite'} | {len(lags) // rounds} | {median(cpu):.1f} "
        f"| {max(lags):.0f} | {idle:.1f} | {busy:.1f} | {busy / idle:.2f} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tests", type=int, default=100)
    parser.add_argument("--units", type=int, default=100, help="for each test, each minute")
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    print("| database | tests updated | worker's CPU s a minute | oldest weights, s ", end="")
    print("| idle p99 ms | p99 ms | ratio |", "| --- " * 7 + "|", sep="\n")
    with tempfile.TemporaryDirectory() as folder, Postgres() as postgres:
        for name, cluster in (("sqlite", None), ("postgres", postgres)):
            measure(Path(folder, name), cluster, options.tests, options.units, options.rounds)


if __name__ == "__main__":
    main()
