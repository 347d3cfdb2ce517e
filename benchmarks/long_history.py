"""What an hourly update costs, and what updates store, as a test and a pool grow old."""

import argparse
import os
import tempfile
from collections.abc import Iterator
from datetime import timedelta
from typing import TYPE_CHECKING, Any
from unittest import mock

import django
import numpy as np

if TYPE_CHECKING:
    from experiments.models import Experiment

RATES = np.array([0.05, 0.051, 0.049, 0.052])  # so close that the weights never settle
UNITS_AN_HOUR, MEMBERS, TIMED = 100, 2_000, 12
FIRST_HOURS, LAST_HOURS = 7 * 24, 3 * 24  # these always have all their updates


def launch(key: str, **values: Any) -> "Experiment":
    from tests.factories import make_metric, make_running

    make_metric(key, window_hours=24)
    plan = {"cadence": "hourly", "ask_first": True, "practical_difference": 0.001}
    return make_running(key, metric=key, arms="abcd", **plan | {"max_days": 365} | values)


def live(experiment: "Experiment", hour: int, rng: np.random.Generator, hours: int = 1) -> float:
    """Traffic, a period an hour, and then one update, whose CPU seconds are returned."""
    from django.db import transaction

    from benchmarks.updates import cpu_seconds
    from experiments.design import lifecycle
    from experiments.events.ingest import record_observations
    from experiments.models.fields import to_microseconds
    from experiments.results.updates import update_experiment
    from experiments.serving.assignments import AssignRequest, assign
    from tests.factories import LAUNCH

    began = LAUNCH + timedelta(hours=hour)
    count = hours * UNITS_AN_HOUR
    units = experiment.members or [f"{experiment.key}-{hour}-{n}" for n in range(count)]
    attributes = ({"device": "phone"}, {"device": "desktop"})
    asked = [AssignRequest(experiment.key, one, attributes[n % 2]) for n, one in enumerate(units)]
    with transaction.atomic():
        replies = assign(asked, to_microseconds(began) + 1)
        level = 1 + 0.4 * np.sin(2 * np.pi * hour / 24)
        chances = level * RATES[["abcd".index(reply.arm or "a") for reply in replies]]
        buyers = np.array(units)[rng.random(len(units)) < chances].tolist()
        items = [{"unit": unit, "event": experiment.key} for unit in buyers]
        record_observations(items, to_microseconds(began) + 2)
    if hours > 1:
        with lifecycle.locked(experiment.pk) as locked:
            for later in range(1, hours):
                lifecycle.open_period(locked, locked.period.weights, began + timedelta(hours=later))
    start = cpu_seconds()
    update_experiment(experiment.pk, began + timedelta(hours=hours))
    return cpu_seconds() - start


def stored_bytes(experiment: "Experiment") -> int:
    """Of the values in the rows that updates write."""
    tables = (experiment.snapshots, experiment.periods, experiment.tallies, experiment.activities)
    values = (value for table in tables for row in table.values_list() for value in row)
    return sum(len(one if isinstance(one, bytes | memoryview) else str(one)) for one in values)


def compare(
    name: str, young_hours: int, old_hours: int, every: int, **values: Any
) -> Iterator[str]:
    """Two alike are brought to their ages and then timed in turn, so both meet the same machine."""
    rng = np.random.default_rng(0)
    ages = {launch(f"{name}-{hours}", **values): hours for hours in (young_hours, old_hours)}

    def timed(hours_left: range) -> np.ndarray:
        turns = [[live(one, age - left, rng) for one, age in ages.items()] for left in hours_left]
        return np.median(turns, axis=0)

    # The forecast steers nothing, and is dearest for a young test, which would flatter the ratio.
    with mock.patch("experiments.stats.summary.summaries.days_remaining", return_value=1.0):
        for experiment, hours in ages.items():
            middle = range(FIRST_HOURS, hours - LAST_HOURS, every)
            hour = 0
            while hour < hours - 2 * TIMED:
                step = every if hour in middle else 1
                live(experiment, hour, rng, step)
                hour += step
        bare = timed(range(2 * TIMED, TIMED, -1))
    whole = timed(range(TIMED, 0, -1))
    for index, (experiment, hours) in enumerate(ages.items()):
        times = " | ".join(f"{1000 * s[index]:.0f} | {s[index] / s[0]:.2f}" for s in (whole, bare))
        size, folds = stored_bytes(experiment), experiment.periods.filter(fold=None).count()
        yield (
            f"| {name} | {hours / 24:g} | {times} "
            f"| {experiment.periods.count():,} | {folds:,} | {experiment.snapshots.count():,} "
            f"| {size / 1000:,.0f} | {size / 1000 / (hours / 24):,.1f} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=180)
    parser.add_argument("--pool-days", type=int, default=7)
    parser.add_argument(
        "--every", type=int, default=12, choices=[1, 6, 12], help="hours to an update in mid-life"
    )
    parser.add_argument("--postgres", default="", help="the URL of an empty database")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(MANYARM_DATA_DIR=folder, DATABASE_URL=options.postgres)
        os.environ["DJANGO_SETTINGS_MODULE"] = "manyarm.settings"
        django.setup()
        from django.core.management import call_command

        call_command("migrate", verbosity=0)
        print("| hourly | days | CPU ms | ratio | with no forecast | ratio ", end="")
        print("| periods | folds | snapshots | kB | kB a day |", "| --- " * 11 + "|", sep="\n")
        print(*compare("test", 7 * 24, options.days * 24, options.every), sep="\n", flush=True)
        members = [f"member-{number}" for number in range(MEMBERS)]
        if options.pool_days:
            print(*compare("pool", 72, options.pool_days * 24, 1, members=members), sep="\n")


if __name__ == "__main__":
    main()
