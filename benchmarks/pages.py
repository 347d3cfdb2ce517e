"""How long the reading and deciding pages take to render in a large installation.

    python -m benchmarks.pages

There are 1,000 experiments, a million assignments and two million observations. Three
experiments hold real updates, repeated to fill their history; the rest are copies of the
smallest. It runs on a throw-away SQLite database or, given DATABASE_URL, on PostgreSQL.
"""

import os
import statistics
import time
from datetime import timedelta

import django

EXPERIMENTS = 1_000
OBSERVATIONS = 2_000_000
REPEATS = 9


def copies(model, row, changes):
    values = model.objects.filter(pk=row.pk).values()[0] | {"id": None}
    return model.objects.bulk_create((model(**values | change) for change in changes), 500)


def lengthen(experiment, updates, step):
    """Repeat the latest update, with its period and its line in the history."""
    from experiments.models import Activity, Period, Snapshot

    last, period = experiment.snapshot, experiment.period
    times = [last.taken_at + step * number for number in range(1, updates - 1)]
    experiment.snapshot = copies(Snapshot, last, ({"taken_at": at} for at in times))[-1]
    numbered = enumerate(times, period.number + 1)
    copies(Period, period, ({"number": number, "started_at": at} for number, at in numbered))
    copies(Activity, experiment.activities.first(), ({"at": at} for at in times))
    experiment.save()


def multiply(experiment, count):
    """Copies with arms, a tag, and four weeks of updates each."""
    from experiments.models import Activity, Arm, Experiment, Period, Snapshot

    statuses = ("running", "running", "concluded", "paused")
    names = ({"key": f"n{n}", "name": f"Test {n}", "status": statuses[n % 4]} for n in range(count))
    others = copies(Experiment, experiment, names)
    owned = [{"experiment_id": other.pk} for other in others]
    for arm in experiment.arms.all():
        copies(Arm, arm, owned)
    experiment.tags.get().experiments.add(*others)
    copies(Activity, experiment.activities.first(), owned * 30)
    periods = copies(Period, experiment.period, owned)
    snapshots = copies(Snapshot, experiment.snapshot, owned * 28)[-count:]
    for other, period, snapshot in zip(others, periods, snapshots, strict=True):
        other.period, other.snapshot = period, snapshot
    Experiment.objects.bulk_update(others, ["period", "snapshot"], 100)
    return others


def add_traffic(experiments):
    from django.db import connection

    numbers = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {})"
    with connection.cursor() as cursor:
        cursor.execute(
            f"{numbers.format(OBSERVATIONS // 2)} INSERT INTO experiments_assignment "
            "(experiment_id, unit, round, arm, period, exposed_us) "
            f"SELECT {experiments[0].pk} + i % {len(experiments)}, 'u' || i, 0, i % 2, 1, i FROM n"
        )
        cursor.execute(
            f"{numbers.format(OBSERVATIONS)} INSERT INTO experiments_observation "
            "(unit, event, occurred_us) SELECT 'u' || (i / 2), 'small-buy', i FROM n"
        )
        cursor.execute("ANALYZE")


def build():
    """The pages to time, by name."""
    from tests.admin import scenes

    small, wide, hourly = (
        scenes.rich(*one) for one in [("small", 3), ("wide", 50), ("hourly", 50)]
    )
    add_traffic(multiply(small, EXPERIMENTS - 3))
    lengthen(small, 56, timedelta(days=1))
    lengthen(wide, 56, timedelta(days=1))
    lengthen(hourly, 56 * 24, timedelta(hours=1))
    pages = scenes.pages_of(small) | {"home, searching": "/admin/?q=test+9&tag=Arm"}
    pages["all history, searching"] = "/admin/experiments/activity/?q=retired"
    for label, experiment in [("50 arms", wide), ("50 arms, 1,344 updates", hourly)]:
        addresses = scenes.pages_of(experiment)
        pages |= {f"{name}, {label}": addresses[name] for name in ("results", "timeline")}
    return pages | {"results, 50 arms in every table": pages["results, 50 arms"] + "?arms=all"}


def measure(pages):
    from tests.admin.people import signed_in

    client = signed_in()
    print("| page | median ms | CPU ms | KB |\n| --- | --- | --- | --- |")
    for name, address in pages.items():
        walls, cpus = [], []
        for _ in range(REPEATS):
            wall, cpu = time.perf_counter(), time.process_time()
            response = client.get(address, headers={"Host": "localhost"})
            walls.append(1000 * (time.perf_counter() - wall))
            cpus.append(1000 * (time.process_time() - cpu))
            assert response.status_code == 200, name
        wall, cpu = statistics.median(walls), statistics.median(cpus)
        print(f"| {name} | {wall:.0f} | {cpu:.0f} | {len(response.content) / 1024:.0f} |")


def main():
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    from django.test.utils import setup_databases, teardown_databases

    databases = setup_databases(verbosity=0, interactive=False)
    try:
        measure(build())
    finally:
        teardown_databases(databases, verbosity=0)


if __name__ == "__main__":
    main()
