"""Assigning while an update, an import or an export runs: errors, and p99 against idle."""

import argparse
import tempfile
import time
import urllib.request
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from tests.postgres import Postgres
from tests.servers import Server, wait_for

from .assigning import ASSIGN
from .serving import load, peers

HISTORY = """
from benchmarks import update_data as data
experiment = data.start("big", "sum")
data.add_days(experiment, 0, 20, {units} // 20)
data.settle()
"""
FORGET = "from experiments.models import Tally; Tally.objects.all().delete()"


def update(server: Server) -> None:
    def count() -> int:
        return len(server.api("experiments/big/updates", method="GET")["results"])

    before = count()
    server.api("experiments/big/updates")
    wait_for(lambda: time.sleep(0.4) or count() > before, "the update")


def import_by_worker(server: Server, path: Path) -> None:
    status, job = server.request("POST", "/api/v1/imports?kind=observations", path.read_bytes())
    assert status == 202, job

    def is_done() -> bool:
        time.sleep(0.4)
        return server.api(f"imports/{job['id']}", method="GET")["state"] == "done"

    wait_for(is_done, "the import")


def export(server: Server) -> None:
    request = urllib.request.Request(
        f"{server.url}/api/v1/experiments/big/export/outcomes",
        headers={"Authorization": f"Bearer {server.key()}"},
    )
    with urllib.request.urlopen(request) as response:
        while response.read(2**20):
            pass


def measure(folder: Path, postgres: Postgres | None, units: int, rounds: int) -> None:
    with peers.manyarm(folder, postgres) as (peer, server):
        server.python(HISTORY.format(units=units))
        uploaded, local = folder / "uploaded.csv", folder / "local.csv"
        jobs: dict[str, Callable[[], object]] = {
            "nothing": partial(time.sleep, 4),
            "an update": partial(update, server),
            "an import": partial(import_by_worker, server, uploaded),
            "an import by command": partial(server.command, "import_file", local),
            "an export": partial(export, server),
        }
        outcomes: dict[str, list[load.Outcome]] = {name: [] for name in jobs}
        for turn in range(rounds):
            server.python(FORGET)
            for path in (uploaded, local):
                ids = (f"{turn}-{n * 7919}-{path.stem}" for n in range(units // 4))
                rows = "".join(f"{unit},visit,2026-01-05T10:00:00Z\n" for unit in ids)
                path.write_text(f"unit,event,timestamp\n{rows}")
            for number, (name, job) in enumerate(jobs.items()):
                prefix = f"{turn}-{number}"
                outcome = load.run(peer, "/api/v1/assign", ASSIGN, 10**6, prefix, during=job)
                outcomes[name].append(outcome)
    idle = median(outcome.p99_ms for outcome in outcomes["nothing"])
    for name, runs in outcomes.items():
        p99, errors = median(run.p99_ms for run in runs), sum(run.errors for run in runs)
        print(
            f"| {'PostgreSQL' if postgres else 'SQLite'} | {name} "
            f"| {median(run.seconds for run in runs):.1f} "
            f"| {median(run.successes / run.seconds for run in runs):,.0f} "
            f"| {p99:.1f} | {p99 / idle:.1f} | {errors} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--units", type=int, default=400_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print("| database | during | seconds | requests a second | p99 ms | of idle | errors |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder, Postgres() as postgres:
        for name, cluster in (("sqlite", None), ("postgres", postgres)):
            measure(Path(folder, name), cluster, options.units, options.rounds)


if __name__ == "__main__":
    main()
