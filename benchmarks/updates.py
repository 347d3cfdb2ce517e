"""Time the update: the first, the next night's, and a small one among many observations.

    python -m benchmarks.updates [--scale 1] [--postgres postgres://user@127.0.0.1/name]

Scale 1 is 2M assignments, 4M observations and 20M strangers; making those takes some minutes.
On PostgreSQL it makes and drops a database of its own. Times are CPU seconds of the worker plus
the database, so the server must run on this machine, under Linux.
"""

import argparse
import os
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import datetime
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import django

KINDS = {
    "sum": {"kind": "sum"},
    "quantile": {"kind": "quantile", "quantile": 0.95},
    "funnel": {"kind": "funnel", "steps": ["cart", "buy"]},
    "active days": {"kind": "active_days"},
    "net sum": {"kind": "sum", "subtract_event": "cart", "subtract_window_hours": 72},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=0.25)
    parser.add_argument("--postgres", default="")
    parser.add_argument("--only-kinds", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        os.environ.update(
            DJANGO_SETTINGS_MODULE="manyarm.settings",
            MANYARM_DATA_DIR=directory,
            DATABASE_URL=options.postgres,
        )
        django.setup()
        from django.db import connection

        name = "manyarm_update_benchmark" if options.postgres else f"{directory}/benchmark.sqlite3"
        connection.settings_dict["TEST"]["NAME"] = name
        original = connection.settings_dict["NAME"]
        connection.creation.create_test_db(verbosity=0, autoclobber=True, serialize=False)
        try:
            print(f"{connection.vendor}, scale {options.scale}")
            if not options.only_kinds:
                first_and_next(round(20_000 * options.scale))
                small_among_many(round(20_000_000 * options.scale))
            kinds_against_a_sum(round(20_000 * options.scale))
        finally:
            connection.creation.destroy_test_db(original, verbosity=0)


def first_and_next(daily: int) -> None:
    from benchmarks import update_data as data
    from experiments.models import Metric

    nights = {}
    for days in (10, 100):
        data.clear()
        experiment = data.start(f"days{days}", "conversion")
        load(data.add_days, experiment, 0, days, daily)
        loop = orm_loop(experiment) * days * daily if days == 100 else 0
        if loop:
            show(f"ORM loop over {days * daily:,} units, from a sample", loop)
        for kind in ("conversion", "sum"):
            Metric.objects.filter(pk=experiment.metric_id).update(kind=kind)
            seconds = update(experiment, data.night(days), afresh=True)
            if loop:
                show(f"first update, {kind}", seconds, f"{loop / seconds:.0f}x the loop")

        times = []
        for day in range(days, days + 5):
            load(data.add_days, experiment, day, 1, daily)
            load(data.add_late, daily // 50, day, daily)
            times.append(update(experiment, data.night(day + 1)))
        nights[days] = statistics.median(times)
        kept = latest(experiment)
        update(experiment, data.night(days + 5), afresh=True)
        if any(abs(a - b) > 1e-9 * abs(b) for a, b in zip(kept, latest(experiment), strict=True)):
            sys.exit("The kept tally differs from a full recomputation.")
        ratio = f"{nights[days] / nights[10]:.2f}x; equals a full recomputation"
        show(f"next night after {days} days, sum", nights[days], ratio)

    load(data.add_attributes)
    seconds = update(experiment, data.night(105), afresh=True)
    show(
        "first update, sum, two attributes in segments", seconds, f"{loop / seconds:.0f}x the loop"
    )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{'peak memory':<56}{peak:>9.0f} MB")


def small_among_many(strangers: int) -> None:
    from benchmarks import update_data as data

    data.clear()
    experiment = data.start("small", "conversion")
    load(data.add_days, experiment, 0, 10, 1_000)

    def timed() -> float:
        return statistics.median(update(experiment, data.night(10), afresh=True) for _ in range(9))

    alone = timed()
    show("10,000 units alone", alone)
    load(data.add_strangers, strangers)
    update(data.start("idle", "conversion"), data.night(1))  # warms the new connection
    cold = update(experiment, data.night(10))
    among = timed()
    show(f"among {strangers:,} other observations", among, f"{among / alone:.2f}x")
    show("the first time, with its pages not yet cached", cold, f"{cold / alone:.2f}x")


def kinds_against_a_sum(daily: int, days: int = 14) -> None:
    """Each is the primary metric, with two attributes in segments. Some read a second event."""
    from benchmarks import update_data as data
    from experiments.models import Metric

    sums = None
    for name, fields in KINDS.items():
        data.clear()
        experiment = data.start(name.replace(" ", "-"), "sum")
        Metric.objects.filter(pk=experiment.metric_id).update(**fields)
        data.add_days(experiment, 0, days + 3, daily)
        data.add_attributes()
        data.add_carts()
        data.settle()
        first = min(update(experiment, data.night(days), afresh=True) for _ in range(2))
        later = min(update(experiment, data.night(days + night)) for night in (1, 2, 3))
        sums = sums or (first, later)
        show(f"first update, {name}", first, f"{first / sums[0]:.2f}x a sum")
        show(f"next night, {name}", later, f"{later / sums[1]:.2f}x a sum")


def update(experiment: Any, now: datetime, *, afresh: bool = False) -> float:
    from experiments.results.updates import update_experiment

    if afresh:
        experiment.tallies.all().delete()
    began = cpu_seconds()
    update_experiment(experiment.pk, now)
    return cpu_seconds() - began


def latest(experiment: Any) -> list[float]:
    arms = experiment.snapshots.last().results.arms
    return [figure for arm in arms for figure in (arm.units, arm.total, arm.difference or 0)]


def orm_loop(experiment: Any, sample: int = 5_000) -> float:
    """Seconds a unit for the obvious way: one query for each assignment's observations."""
    from benchmarks.update_data import DAY_US
    from experiments.models import Assignment, Observation

    totals: dict[tuple[int, int], float] = {}
    began = cpu_seconds()
    for row in Assignment.objects.filter(experiment=experiment)[:sample]:
        window = (row.exposed_us, row.exposed_us + DAY_US)
        found = Observation.objects.filter(unit=row.unit, event="buy", occurred_us__range=window)
        cell = row.period, row.arm
        totals[cell] = totals.get(cell, 0) + sum(one.value or 0 for one in found)
    return (cpu_seconds() - began) / sample


def load(generate: Callable[..., None], *arguments: Any) -> None:
    """Generate rows in a child, so that its memory is not counted as the update's."""
    from django.db import connection

    from benchmarks.update_data import settle

    def run() -> None:
        if connection.vendor == "sqlite":
            connection.cursor().execute("PRAGMA cache_size = -1000000")
        generate(*arguments)
        settle()
        connection.close()

    connection.close()
    child = get_context("fork").Process(target=run)
    child.start()
    child.join()
    if child.exitcode:
        sys.exit("Generating the rows failed.")
    connection.ensure_connection()


def cpu_seconds() -> float:
    from django.db import connection

    if connection.vendor == "sqlite":
        return time.process_time()
    backend = Path(f"/proc/{connection.connection.info.backend_pid}/schedstat")
    return time.process_time() + int(backend.read_text().split()[0]) / 1e9


def show(work: str, seconds: float, remark: str = "") -> None:
    print(f"{work:<56}{seconds:>9.3f} s  {remark}", flush=True)


if __name__ == "__main__":
    main()
