"""`manyarm serve` as a whole: start-up, memory, idle CPU, and a night with 500 experiments."""

import argparse
import tempfile
import time
from pathlib import Path

from tests.postgres import Postgres
from tests.servers import Server, scratch_database, wait_for

from .serving import load

IDLE_SECONDS = 60
# Each has four arms and a week of periods; the units, and the purchases, are shared.
EXPERIMENTS = """
from datetime import timedelta
import numpy as np
from django.db import transaction
from django.utils import timezone
from experiments.models.fields import to_microseconds
from experiments.design import lifecycle
from experiments.events import ingest
from experiments.serving import assignments
from tests.factories import make_running

rng, began = np.random.default_rng(0), timezone.now() - timedelta(days=7)
with transaction.atomic():
    made = [make_running(f"e{{n}}", began, arms="abcd") for n in range({count})]
    for day in range(7):
        moment = began + timedelta(days=day)
        units = [f"{{day}}-{{n}}" for n in range({units} // 7)]
        for experiment in made:
            with lifecycle.locked(experiment.pk) as locked:
                lifecycle.open_period(locked, [0.25] * 4, moment)
        requests = [assignments.AssignRequest(one.key, unit) for one in made for unit in units]
        assignments.assign(requests, to_microseconds(moment))
        bought = [{{"unit": unit, "event": "purchase"}} for unit in units if rng.random() < 0.1]
        ingest.record_observations(bought, to_microseconds(moment) + 1)
from benchmarks.update_data import settle
settle()
"""


def footprint(folder: Path) -> None:
    with Server(folder, DATABASE_URL="") as server:
        server.stop()
        began = time.perf_counter()
        server.start()
        print(f"ready after a restart: {time.perf_counter() - began:.1f} s")
        server.launch("warm")
        server.api("assign", {"experiment": "warm", "unit": "ann"})
        server.api("experiments/warm/updates")
        wait_for(lambda: server.api("experiments/warm/updates", method="GET")["results"])
        pids = [server.process.pid]
        cpu = load.cpu_seconds(pids)
        time.sleep(IDLE_SECONDS)
        print(f"idle CPU: {(load.cpu_seconds(pids) - cpu) / IDLE_SECONDS:.2%} of one core")
        memory = [process.memory_full_info() for process in load.family(pids)]
        print(
            f"memory of all its processes: {sum(one.rss for one in memory) / 2**20:.0f} MB RSS, "
            f"{sum(one.pss for one in memory) / 2**20:.0f} MB counting shared pages once"
        )


def night(folder: Path, database_url: str, count: int, units: int) -> None:
    with Server(folder, ("--only", "web"), DATABASE_URL=database_url) as server:
        server.python(EXPERIMENTS.format(count=count, units=units))
        server.stop()
        server.arguments, began = (), time.perf_counter()
        server.start()
        wait_for(lambda: time.sleep(0.5) or server.request("GET", "/healthz/updates")[0] == 200)
        print(
            f"{count} experiments of {units:,} units, one worker, start-up included, on "
            f"{'PostgreSQL' if database_url else 'SQLite'}: {time.perf_counter() - began:.1f} s"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--experiments", type=int, default=500)
    parser.add_argument("--units", type=int, default=2100)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        footprint(Path(folder, "idle"))
        night(Path(folder, "sqlite"), "", options.experiments, options.units)
        with Postgres() as postgres, scratch_database(postgres.url) as url:
            night(Path(folder, "postgres"), url, options.experiments, options.units)


if __name__ == "__main__":
    main()
