"""How long the set-up pages take to render in a large installation.

    python -m benchmarks.setup_pages

There are 1,000 experiments, 200 metrics, two million observations, and a million assignments,
all in the one experiment that the live view and the baselines read. It runs on a throw-away
SQLite database or, given DATABASE_URL, on PostgreSQL.
"""

import os
from datetime import timedelta

import django
from django.utils import timezone

from benchmarks.pages import copies, measure

UNITS = 1_000_000
STEP_US = 600_000  # a million units in a week


def add_traffic(experiment):
    from django.db import connection

    from experiments.models import Event
    from experiments.models.fields import to_microseconds

    start = to_microseconds(experiment.started_at)
    numbers = (
        "WITH RECURSIVE n(i) AS "
        f"(SELECT CAST(1 AS BIGINT) UNION ALL SELECT i + 1 FROM n WHERE i < {UNITS})"
    )
    with connection.cursor() as cursor:
        cursor.execute(
            f"{numbers} INSERT INTO experiments_assignment "
            "(experiment_id, unit, round, arm, period, exposed_us) "
            f"SELECT {experiment.pk}, 'u' || i, 0, i % 2, 1, {start} + i * {STEP_US} FROM n"
        )
        for event in ("'visit'", "CASE WHEN i % 20 = 0 THEN 'purchase' ELSE 'scroll' END"):
            cursor.execute(
                f"{numbers} INSERT INTO experiments_observation (unit, event, value, occurred_us) "
                f"SELECT 'u' || i, {event}, i % 97, {start} + (i + 9) * {STEP_US} FROM n"
            )
        cursor.execute("ANALYZE")
    Event.objects.bulk_create(Event(name=name) for name in ("visit", "purchase", "scroll"))


def build():
    from experiments.models import Experiment, Metric
    from tests.admin.people import url
    from tests.factories import make_draft, make_metric, make_running

    busy = make_running(now=timezone.now() - timedelta(days=7))
    add_traffic(busy)
    make_metric("revenue", kind="sum", event="purchase")
    copies(Metric, busy.metric, ({"key": f"m{n}", "name": f"Metric {n}"} for n in range(198)))
    wide = make_draft(
        "wide",
        arms=[{"key": f"arm-{n}", "payload": {"n": n}} for n in range(50)],
        guardrails=[{"metric": f"m{n}", "tolerance": 0.01} for n in range(3)],
    )
    copies(Experiment, wide, ({"key": f"n{n}"} for n in range(998)))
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
