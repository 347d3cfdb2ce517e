"""How long each page takes to render in a large installation.

    python -m benchmarks.pages

There are 1,000 experiments, 200 metrics, two million assignments and two million observations.
Half of the assignments are in the one experiment that the live view and the baselines read. Three
experiments hold real updates, repeated to fill their history; most of the rest are copies of the
smallest. "First" is before any cache is filled. It runs on a throw-away SQLite database or, given
DATABASE_URL, on PostgreSQL.
"""

import os
import statistics
import time
from datetime import timedelta

import django
from django.utils import timezone

EXPERIMENTS = 1_000
METRICS = 200
UNITS = 1_000_000
STEP_US = 600_000  # a million units in a week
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


def add_traffic(busy, others):
    from django.db import connection

    from experiments.models import Event
    from experiments.models.fields import to_microseconds

    start = to_microseconds(busy.started_at)
    numbers = (
        "WITH RECURSIVE n(i) AS "
        f"(SELECT CAST(1 AS BIGINT) UNION ALL SELECT i + 1 FROM n WHERE i < {UNITS})"
    )
    with connection.cursor() as cursor:
        for experiment in (busy.pk, f"{others[0].pk} + i % {len(others)}"):
            cursor.execute(
                f"{numbers} INSERT INTO experiments_assignment "
                "(experiment_id, unit, round, arm, period, exposed_us) "
                f"SELECT {experiment}, 'u' || i, 0, i % 2, 1, {start} + i * {STEP_US} FROM n"
            )
        for event in ("'visit'", "CASE WHEN i % 20 = 0 THEN 'purchase' ELSE 'scroll' END"):
            cursor.execute(
                f"{numbers} INSERT INTO experiments_observation (unit, event, value, occurred_us) "
                f"SELECT 'u' || i, {event}, i % 97, {start} + (i + 9) * {STEP_US} FROM n"
            )
        cursor.execute("ANALYZE")
    Event.objects.bulk_create(Event(name=name) for name in ("visit", "purchase", "scroll"))


def build():
    """The pages to time, by name."""
    from tests.admin import scenes
    from tests.factories import make_running

    small, wide, hourly = (
        scenes.rich(*one) for one in [("small", 3), ("wide", 50), ("hourly", 50)]
    )
    busy = make_running(now=timezone.now() - timedelta(days=7))
    add_traffic(busy, multiply(small, EXPERIMENTS - 5))
    return reading_pages(small, wide, hourly) | setup_pages(busy)


def reading_pages(small, wide, hourly):
    from tests.admin import scenes

    lengthen(small, 56, timedelta(days=1))
    lengthen(wide, 56, timedelta(days=1))
    lengthen(hourly, 56 * 24, timedelta(hours=1))
    pages = scenes.pages_of(small) | {"home, searching": "/admin/?q=test+9&tag=Arm"}
    pages["all history, searching"] = "/admin/experiments/activity/?q=retired"
    for label, experiment in [("50 arms", wide), ("50 arms, 1,344 updates", hourly)]:
        addresses = scenes.pages_of(experiment)
        pages |= {f"{name}, {label}": addresses[name] for name in ("results", "timeline")}
    return pages | {"results, 50 arms in every table": pages["results, 50 arms"] + "?arms=all"}


def setup_pages(busy):
    from experiments.models import Metric
    from tests.admin.people import url
    from tests.factories import make_draft, make_metric

    make_metric("revenue", kind="sum", event="purchase")
    missing = range(METRICS - Metric.objects.count())
    copies(Metric, busy.metric, ({"key": f"m{n}", "name": f"Metric {n}"} for n in missing))
    wide = make_draft(
        "wide-draft",
        arms=[{"key": f"arm-{n}", "payload": {"n": n}} for n in range(50)],
        guardrails=[{"metric": f"m{n}", "tolerance": 0.01} for n in range(3)],
    )
    return {
        "new experiment": url("experiments_experiment_add"),
        "settings": url("experiment_edit", busy.pk),
        "settings, 50 arms": url("experiment_edit", wide.pk),
        "baseline of a sum": url("experiment_baseline") + "?metric=revenue",
        "baseline of an unseen event": url("experiment_baseline") + "?metric=%2B&kind=sum&event=x",
        "before launch": url("experiment_launch", busy.pk),
        "live view": url("experiment_live", busy.pk),
        "plan, from history": url("experiment_plan", wide.pk),
        "metrics": url("experiments_metric_changelist"),
        "metric": url("experiments_metric_change", busy.metric_id),
        "simulation, loaded after the page": url("experiment_simulation", busy.pk),
        "simulation, 50 arms on little traffic": url("experiment_simulation", wide.pk)
        + "?baseline=5&daily_units=3000&lift=1",
    }


def measure(pages):
    from tests.admin.people import signed_in

    client = signed_in()
    print("| page | first ms | median ms | CPU ms | KB |\n| --- | --- | --- | --- | --- |")
    for name, address in pages.items():
        walls, cpus = [], []
        for _ in range(REPEATS):
            wall, cpu = time.perf_counter(), time.process_time()
            response = client.get(address, headers={"Host": "localhost"})
            walls.append(1000 * (time.perf_counter() - wall))
            cpus.append(1000 * (time.process_time() - cpu))
            assert response.status_code == 200, name
        wall, cpu = statistics.median(walls), statistics.median(cpus)
        size = len(response.content) / 1024
        print(f"| {name} | {walls[0]:.0f} | {wall:.0f} | {cpu:.0f} | {size:.0f} |")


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
