"""What an always-on update costs after 7 days and after 180, with an arm replaced each day."""

import argparse
import os
import tempfile
from datetime import timedelta
from typing import TYPE_CHECKING

import django
import numpy as np

if TYPE_CHECKING:
    from experiments.models import Experiment

# Every hour has enough clicks to be a row of its own, which is the dearest case.
ARMS, UNITS_AN_HOUR, RATE = 6, 200, 0.3
VISITORS, TIMED = 20_000, 9
HOURLY_DAYS = 14  # the last ones, which hold more rows than an update reads


def arms_on(day: int) -> list[dict[str, str]]:
    return [{"key": f"item-{number}"} for number in range(day, day + ARMS)]


def live_hour(experiment: "Experiment", hour: int, rng: np.random.Generator, update: bool) -> float:
    """An hour of visits, then an update, whose CPU seconds are returned, or just a new period."""
    from django.db import transaction

    from benchmarks.updates import cpu_seconds
    from experiments.design import lifecycle
    from experiments.design.live_arms import set_current_arms
    from experiments.events.ingest import record_observations
    from experiments.models.fields import to_microseconds
    from experiments.results.updates import update_experiment
    from experiments.serving.assignments import AssignRequest, assign
    from tests.factories import ACTOR, LAUNCH

    key, began = experiment.key, LAUNCH + timedelta(hours=hour)
    if hour % 24 == 0:
        set_current_arms(experiment.pk, arms_on(hour // 24), ACTOR, began)
    units = [f"{key}-{number}" for number in rng.choice(VISITORS, UNITS_AN_HOUR, replace=False)]
    with transaction.atomic():
        assign([AssignRequest(key, unit) for unit in units], to_microseconds(began) + 1)
        clicks = [{"unit": unit, "event": key} for unit in units if rng.random() < RATE]
        record_observations(clicks, to_microseconds(began) + 2)
    start, ended = cpu_seconds(), began + timedelta(hours=1)
    if update:
        update_experiment(experiment.pk, ended)
    else:
        with lifecycle.locked(experiment.pk) as locked:
            lifecycle.open_period(locked, locked.period.weights, ended, apart=True)
    return cpu_seconds() - start


def live_day(experiment: "Experiment", day: int, rng: np.random.Generator) -> None:
    """The rows of a day that no update will read, stored at once."""
    from django.db import transaction

    from experiments.design.live_arms import set_current_arms
    from experiments.events.ingest import record_observations
    from experiments.models.fields import to_microseconds
    from experiments.serving.assignment_store import AssignmentRow, insert
    from tests.factories import ACTOR, LAUNCH

    key, began = experiment.key, LAUNCH + timedelta(days=day)
    period, now_us = (
        set_current_arms(experiment.pk, arms_on(day), ACTOR, began).period,
        to_microseconds(began),
    )
    units = [f"{key}-{n}" for n in rng.choice(VISITORS, 24 * UNITS_AN_HOUR, replace=False)]
    rows = [
        AssignmentRow(experiment.pk, unit, day, day + n % ARMS, period.number, now_us, None)
        for n, unit in enumerate(units)
    ]
    with transaction.atomic():
        insert(rows)
        clicks = [{"unit": unit, "event": key} for unit in units[: round(RATE * len(units))]]
        record_observations(clicks, now_us + 1)


def compare(young_days: int, old_days: int) -> None:
    """Both are brought to their ages and then timed in turn, so both meet the same machine."""
    from tests.factories import make_metric, make_running

    rng, ages = np.random.default_rng(0), {}
    for days in (young_days, old_days):
        key = make_metric(f"carousel-{days}", window_hours=24).key
        values = {"method": "always_on", "cadence": "hourly", "arms": arms_on(0)}
        ages[experiment := make_running(key, metric=key, **values)] = 24 * days
        forgotten = max(days - HOURLY_DAYS, 0)
        for day in range(forgotten):
            live_day(experiment, day, rng)
        if forgotten:
            ledger = {"first_period": experiment.periods.count()}
            type(experiment).objects.filter(pk=experiment.pk).update(ledger=ledger)
        for hour in range(24 * forgotten, 24 * days - TIMED):
            live_hour(experiment, hour, rng, update=hour >= 24 * days - TIMED - 2)
    turns = [
        [live_hour(one, hours - left, rng, update=True) for one, hours in ages.items()]
        for left in range(TIMED, 0, -1)
    ]
    seconds = np.median(turns, axis=0)
    print("| days | arms ever | periods | CPU ms | ratio |", "| --- " * 5 + "|", sep="\n")
    for (one, hours), taken in zip(ages.items(), seconds, strict=True):
        counts = f"{hours // 24} | {one.arms.count()} | {one.periods.count():,}"
        print(f"| {counts} | {1000 * taken:.0f} | {taken / seconds[0]:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=180)
    parser.add_argument("--postgres", default="", help="the URL of an empty database")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(MANYARM_DATA_DIR=folder, DATABASE_URL=options.postgres)
        os.environ["DJANGO_SETTINGS_MODULE"] = "manyarm.settings"
        django.setup()
        from django.core.management import call_command

        call_command("migrate", verbosity=0)
        compare(7, options.days)


if __name__ == "__main__":
    main()
